"""Which reader an input needs. Its first bytes say so, since a pipe has no name to go by."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from codas_gpu.cli.tables.cells import loose_numbers
from codas_gpu.cli.tables.columnar import Columnar
from codas_gpu.cli.tables.delimited import Delimited
from codas_gpu.cli.tables.json_lines import JsonLines
from codas_gpu.cli.tables.layout import find_layout
from codas_gpu.cli.tables.lines import Lines, is_pipe
from codas_gpu.cli.tables.npy import Npy
from codas_gpu.cli.tables.source import InputError, Options, Source
from codas_gpu.cli.tables.spelling import COMMENT

_START_BYTES = 64
_JSON_OBJECT = rb"""\{\s*(["'}]|$)"""
_BINARY = {
    ".npy": rb"\x93NUMPY",
    "Parquet": rb"PAR1\x15",
    "Feather": rb"ARROW1\0",
    "Arrow stream": rb"\xff{4}",
    "ORC": rb"ORC[\0-\xff]*[\0-\x08]",
}
_UNREADABLE = {
    b"|".join(_BINARY.values()): "is in a format that can be neither piped nor compressed",
    rb"\xfd7zXZ": "is compressed with xz. Pipe it in through xzcat, or use gzip or zstd",
    rb"PK\x03\x04": "is a zip archive, such as .zip, .xlsx or .npz. Save the table as .csv or .npy",
    rb"\xd0\xcf\x11\xe0": "is an Excel workbook. Save the table as .csv",
    rb"FEA1[\0-\xff]*\0": "is Feather of version 1. Save it in version 2",
    rb"\[\s*[\[{]": "is a JSON array. Save it as JSON Lines, an object on each line",
}


def input_files(paths: Sequence[str]) -> list[str]:
    """The paths, with each folder replaced by the Parquet files in it."""
    return [file for path in paths for file in (_parts(path) if os.path.isdir(path) else [path])]


def open_source(path: str, options: Options) -> Source:
    if is_pipe(path):
        _warm_up_parsers()
    elif format := _binary_format(path):
        return Npy(path) if format == ".npy" else Columnar(path, format)
    lines = Lines(path, options.encoding, options.skip_rows)
    start = _start_of_text(lines)
    for magic, complaint in _UNREADABLE.items():
        if re.match(magic, start):
            raise InputError(f"{lines.name} {complaint}.")
    return JsonLines(lines) if re.match(_JSON_OBJECT, start) else Delimited(lines, options)


def _warm_up_parsers() -> None:
    """Arrow and the patterns are set up on first use, for which a pipe's first row would wait."""
    for pattern in (*_UNREADABLE, _JSON_OBJECT):
        re.compile(pattern)
    find_layout("", ["x,y\n", "0.5,1\n"], Options(), final=True)
    loose_numbers([pa.chunked_array([["a", "0.5"]])])


def _parts(folder: str) -> list[str]:
    """In order of their names, with part-2 before part-10. Hidden files and _SUCCESS aside."""
    parts = [
        str(path)
        for path in Path(folder).rglob("*")
        if path.is_file() and not any(name[0] in "._" for name in path.relative_to(folder).parts)
    ]
    parts.sort(key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), part))
    stranger = next((part for part in parts if _binary_format(part) != "Parquet"), None)
    if stranger or not parts:
        why = f"{stranger} is not a Parquet file" if stranger else "it has no Parquet files"
        raise InputError(f"{folder} is a folder, and {why}. Name the files to read.")
    return parts


def _binary_format(path: str) -> str | None:
    with open(path, "rb") as file:
        start = file.read(_START_BYTES)
    return next((name for name, magic in _BINARY.items() if re.match(magic, start)), None)


def _start_of_text(lines: Lines) -> bytes:
    """The first bytes after any white space and comments."""
    for piece in lines.pieces(peek=True):
        for line in re.finditer(rb"\S[^\r\n]*", piece.data):
            if not COMMENT.match(line[0][:_START_BYTES].decode("latin-1")):
                return piece.data[line.start() : line.start() + _START_BYTES]
    return b""
