"""Model files: a ZIP of one JSON header and plain .npy arrays. See docs/model-files.md."""

import json
import math
import os
import zipfile
from typing import BinaryIO

import numpy as np

from codas_gpu.errors import ModelFileError
from codas_gpu.model.model_file.checks import check, is_count, require
from codas_gpu.model.model_file.contents import FORMAT_VERSION, Arrays, decoded, encoded
from codas_gpu.model.model_file.migration import from_version_1
from codas_gpu.model.snapshot import Snapshot
from codas_gpu.runtime.atomic import replacing

__all__ = ["FORMAT_VERSION", "is_model", "load", "save"]

_FORMAT = "codas-gpu model"
_HEADER = "codas-gpu.json"
_FIRST_NAME_AT = 30  # the byte at which a ZIP has the name of its first member

Path = str | os.PathLike[str]


def save(snapshot: Snapshot, path: Path) -> None:
    """Write a model atomically."""
    header, arrays = encoded(snapshot)
    header = {"format": _FORMAT, "version": FORMAT_VERSION} | header
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(_HEADER), json.dumps(header, indent=1) + "\n")
        for name, array in arrays.items():
            with archive.open(_member(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, np.asarray(array, order="C"), allow_pickle=False)


def load(path: Path) -> Snapshot:
    """The model in a file. Raises `ModelFileError` if it is damaged, foreign or too new."""
    with open(path, "rb") as file:
        if not _begins_as_a_model(file):
            raise ModelFileError(f"{os.fspath(path)} is not a codas-gpu model")
        try:
            return _read(file)
        except ModelFileError as error:
            raise ModelFileError(f"{os.fspath(path)} {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy answer damage with a dozen kinds of error
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ModelFileError(f"{os.fspath(path)} is a damaged model: {cause}") from error


def is_model(path: Path) -> bool:
    """Whether `path` is a model file, even one that is damaged or cut off."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return _begins_as_a_model(file)


def _begins_as_a_model(file: BinaryIO) -> bool:
    return file.read(_FIRST_NAME_AT + len(_HEADER))[_FIRST_NAME_AT:] == _HEADER.encode()


def _member(name: str) -> zipfile.ZipInfo:
    """An entry that tells nothing of the time or the machine, so equal models are equal files."""
    info = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
    info.create_system, info.external_attr = 3, 0o644 << 16
    return info


def _read(file: BinaryIO) -> Snapshot:
    file_size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        # Members are not compressed, so a file can make us allocate no more than its own size.
        require(sum(info.file_size for info in archive.infolist()) <= file_size, "sizes")
        header = json.loads(archive.read(_HEADER))
        version = header["version"]
        require(header["format"] == _FORMAT and is_count(version) and version > 0, "format")
        if version > FORMAT_VERSION:
            raise ModelFileError(
                f"has format version {version}, but this release reads up to version "
                f"{FORMAT_VERSION}; upgrade codas-gpu"
            )
        arrays: Arrays = {
            info.filename.removesuffix(".npy"): _array(archive, info)
            for info in archive.infolist()[1:]
        }
    snapshot = from_version_1(header, arrays) if version == 1 else decoded(header, arrays)
    check(snapshot)
    return snapshot


def _array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> np.ndarray:
    """A member's array. Reading it to its last byte verifies its checksum."""
    with archive.open(info) as member:
        require(np.lib.format.read_magic(member) == (1, 0), info.filename)
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(member)
        fits = member.tell() + math.prod(shape) * dtype.itemsize == info.file_size
        require(fits and not is_fortran and not dtype.hasobject, info.filename)
    with archive.open(info) as member:
        return np.lib.format.read_array(member, allow_pickle=False)
