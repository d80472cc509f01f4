"""Which reader an input needs. Its content says so, since a pipe has no name to go by."""

import errno
import os
import re

from codas_gpu.cli.tables.delimited import Delimited
from codas_gpu.cli.tables.json_lines import JsonLines
from codas_gpu.cli.tables.lines import Lines, is_pipe
from codas_gpu.cli.tables.npy import Npy
from codas_gpu.cli.tables.source import InputError, Options, Source
from codas_gpu.cli.tables.spelling import COMMENT

_NPY, _PARQUET = b"\x93NUMPY", b"PAR1\x15"
_JSON = re.compile(rb"""\{(?:["'}]|$)|\[-?\d[\d.eE+-]*,""")
_UNREADABLE = {
    _NPY: "is a .npy file, which can be neither piped nor gzipped",
    _PARQUET: "is a Parquet file, which can be neither piped nor gzipped",
    b"PK\x03\x04": "is a zip archive, such as .xlsx or .npz. Save the table as .csv or .npy",
    b"\xd0\xcf\x11\xe0": "is an Excel workbook. Save the table as .csv",
    b"[{": "is a JSON array. Save it as JSON Lines, with one object on each line",
    b"[[": "is a JSON array. Save it as JSON Lines, with one object on each line",
}


def open_source(path: str, options: Options) -> Source:
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, "Is a folder; name the files in it", path)
    if not is_pipe(path):
        with open(path, "rb") as file:
            magic = file.read(len(_NPY))
        if magic == _NPY:
            return Npy(path)
        if magic.startswith(b"PAR1") and not magic.decode("latin-1").isprintable():
            from codas_gpu.cli.tables.parquet import Parquet  # slow to import

            return Parquet(path)
    lines = Lines(path, options.encoding)
    start = _start(lines)
    for magic, complaint in _UNREADABLE.items():
        if start.startswith(magic):
            raise InputError(f"{lines.name} {complaint}.")
    return JsonLines(lines) if _JSON.match(start) else Delimited(lines, options)


def _start(lines: Lines) -> bytes:
    """The first bytes after any comments, without white space."""
    for block in lines.peek():
        for line in re.finditer(rb"\S[^\r\n]*", block):
            if not COMMENT.match(line[0][:8].decode("latin-1")):
                return b"".join(block[line.start() : line.start() + 64].split())
    return b""
