"""Model files: a ZIP of one JSON header and plain .npy arrays. See docs/model-files.md."""

import json
import os
import zipfile
from dataclasses import asdict
from typing import Any, BinaryIO

import numpy as np

from codas_gpu.core.parameters import LARGEST_COUNT, LARGEST_VALUE, Parameters, Rules
from codas_gpu.core.state import State
from codas_gpu.errors import ModelFileError
from codas_gpu.model.input import MOST_FEATURES
from codas_gpu.model.model import Snapshot
from codas_gpu.model.scaling import Scaling
from codas_gpu.model.tuning import Review
from codas_gpu.runtime.atomic import replacing

FORMAT_VERSION = 1

_FORMAT = "codas-gpu model"
_HEADER = "codas-gpu.json"
_STATE = {"centres": "<f8", "counts": "<i8", "spreads": "<f8", "ids": "<i8", "merges": "<i8"}
_STANDARD = {"mean": "<f8", "deviation": "<f8"}

Progress = dict[str, Any]


def save(
    snapshot: Snapshot, path: str | os.PathLike[str], progress: Progress | None = None
) -> None:
    """Write a model atomically, with the command line's record of its `progress`, if any."""
    state, review = snapshot.state.pruned(), snapshot.review
    header = {
        "format": _FORMAT,
        "version": FORMAT_VERSION,
        "parameters": asdict(snapshot.parameters),
        "rules": _checked_rules(snapshot.rules._asdict())._asdict(),
        "next_id": int(state.next_id),
        "seen": int(state.seen),
        "review": review and {name: int(value) for name, value in review._asdict().items()},
        "feature_names": snapshot.feature_names,
        "progress": progress,
    }
    arrays = state._asdict() | snapshot.scaling._asdict()
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(_HEADER), json.dumps(header, indent=1) + "\n")
        for name, dtype in _layout(snapshot.parameters).items():
            with archive.open(_member(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, np.ascontiguousarray(arrays[name], dtype), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Snapshot:
    """The model in a file. Raises `ModelFileError` if it is damaged, foreign or too new."""
    return load_with_progress(path)[0]


def load_with_progress(path: str | os.PathLike[str]) -> tuple[Snapshot, Progress | None]:
    """`load`, and the `progress` that was saved with the model."""
    with open(path, "rb") as file:
        # A ZIP's first name stands at byte 30, so even a cut-off model is known for one.
        if file.read(30 + len(_HEADER))[30:] != _HEADER.encode():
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


def _layout(parameters: Parameters) -> dict[str, str]:
    return _STATE | (_STANDARD if parameters.scale == "standard" else {})


def _member(name: str) -> zipfile.ZipInfo:
    """An entry that tells nothing of the time or the machine, so equal models are equal files."""
    info = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
    info.create_system, info.external_attr = 3, 0o644 << 16
    return info


def _read(file: BinaryIO) -> tuple[Snapshot, Progress | None]:
    with zipfile.ZipFile(file) as archive:
        header = json.loads(archive.read(_HEADER))
        version = header["version"]
        _require(header["format"] == _FORMAT and _is_count(version) and version > 0, "format")
        if version > FORMAT_VERSION:
            raise ModelFileError(
                f"has format version {version}, but this release reads up to version "
                f"{FORMAT_VERSION}; upgrade codas-gpu"
            )
        # Checksums come first: a damaged shape could ask for any amount of memory.
        if name := archive.testzip():
            raise ValueError(f"{name} fails its checksum")
        parameters = Parameters(**header["parameters"])
        arrays = {name: _array(archive, name, dtype) for name, dtype in _layout(parameters).items()}
    names, review, progress = header["feature_names"], header["review"], header["progress"]
    _require(isinstance(names, list | None), "feature names")
    _require(isinstance(progress, dict | None), "progress")
    snapshot = Snapshot(
        parameters,
        _checked_rules(header["rules"]),
        Scaling(parameters.scale, arrays.pop("mean", None), arrays.pop("deviation", None)),
        State(**arrays, next_id=header["next_id"], seen=header["seen"]),
        None if review is None else Review(**review),
        None if names is None else tuple(names),
    )
    _check_state(snapshot.state, snapshot.rules)
    _check_rest(snapshot)
    return snapshot, progress


def _array(archive: zipfile.ZipFile, name: str, dtype: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
    _require(array.dtype == dtype and array.flags.c_contiguous, name)
    return array


def _checked_rules(values: dict[str, Any]) -> Rules:
    """Rules in plain Python numbers, each within the limits of the parameter of its name."""
    checked = Parameters(**{name: values[name] for name in Rules._fields})
    rules = Rules(*(getattr(checked, name) for name in Rules._fields))
    _require(None not in (rules.radius, rules.min_samples, rules.link), "rules")
    return rules


def _check_state(state: State, rules: Rules) -> None:
    """Compiled code and the screens' bounds rely on all of this, and check none of it."""
    centres, counts, spreads, ids, merges, next_id, seen = state
    _require(_is_count(next_id) and _is_count(seen), "counters")
    _require(centres.ndim == 2 and 1 <= centres.shape[1] <= MOST_FEATURES, "centres")
    _require(counts.shape == spreads.shape == ids.shape == centres.shape[:1], "array lengths")
    slack = 1 + 1e-9  # a running mean can round to just outside the range of its values
    _require(_within(centres, -LARGEST_VALUE * slack, LARGEST_VALUE * slack), "centres")
    _require(_within(spreads, 0, rules.squared_radius * slack), "spreads")
    _require(_within(counts, 1, seen) and sum(counts.tolist()) <= seen, "counts")
    _require(_within(ids, -1, next_id - 1), "ids")
    _require(np.all(ids[counts >= rules.min_samples] >= 0), "ids")
    _require(merges.shape[1:] == (2,) and _within(merges, 0, next_id - 1), "merges")
    old, new = merges.T
    _require(np.all(new < old) and np.all(np.diff(old) > 0), "merges")
    _require(not np.isin(old, ids).any(), "merges")


def _check_rest(snapshot: Snapshot) -> None:
    n_features, names = snapshot.state.centres.shape[1], snapshot.feature_names
    _require(all(map(_is_count, snapshot.review or ())), "review")
    if names is not None:
        texts = all(isinstance(name, str) for name in names)
        _require(texts and len(names) == n_features, "feature names")
    _, mean, deviation = snapshot.scaling
    if mean is not None and deviation is not None:
        _require(mean.shape == deviation.shape == (n_features,), "scaling")
        _require(np.isfinite([mean, deviation]).all() and np.all(deviation > 0), "scaling")


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value <= LARGEST_COUNT


def _within(values: np.ndarray, low: float, high: float) -> bool:
    """False for NaN too."""
    return not values.size or bool(low <= values.min() and values.max() <= high)


def _require(holds: bool | np.bool, what: str) -> None:
    if not holds:
        raise ValueError(f"invalid {what}")
