"""A text file or pipe, gzipped or not, as blocks of whole lines in UTF-8."""

import codecs
import gzip
import os
import sys
import zlib
from collections import deque
from collections.abc import Iterator
from io import BufferedReader
from typing import NamedTuple

from codas_gpu.cli.tables.ahead import ahead
from codas_gpu.cli.tables.source import InputError

LONGEST_LINE = 2**24  # 65,536 features of 25 characters take a tenth of it
TOO_LONG = f"longer than the limit of {LONGEST_LINE >> 20} MiB"
HEAD_BYTES = 2**20
BLOCK_BYTES = 2**23
_PIPE_BYTES = 2**16


class Piece(NamedTuple):
    data: bytes
    n_bytes: int  # of the file, read so far
    share: float
    last: bool  # of a file


def is_pipe(path: str) -> bool:
    """Whether an input can be read only once."""
    return path == "-" or (os.path.exists(path) and not os.path.isfile(path))


class Lines:
    def __init__(self, path: str, encoding: str | None) -> None:
        self.name = "standard input" if path == "-" else path
        self.is_pipe = is_pipe(path)
        self._path, self._encoding = path, encoding
        self._live = self._cut()
        self._kept: deque[Piece] = deque()

    def peek(self) -> Iterator[bytes]:
        """The blocks from the start, without using up a pipe."""
        yield from (piece.data for piece in self._kept)
        for piece in self._live if self.is_pipe else self._cut():
            if self.is_pipe:
                self._kept.append(piece)
            yield piece.data

    def __iter__(self) -> Iterator[Piece]:
        while self._kept:
            yield self._kept.popleft()
        yield from self._live if self.is_pipe else self._cut()

    def text(self, data: bytes, first_row: int) -> str:
        """Decode a block, or say in which row it is not text."""
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            row = first_row + len(data[: error.start + 1].splitlines()) - 1
            raise InputError(
                f"{self.name}, row {row}: this is not UTF-8 text. Save it as UTF-8, or give its "
                "encoding, such as --encoding cp1252 or --encoding utf-16."
            ) from None

    def _cut(self) -> Iterator[Piece]:
        """Each block but the last ends with a line end."""
        rest, passed, piece = b"", codecs.BOM_UTF8, None
        for piece in self._decoded():
            data = piece.data.removeprefix(passed)
            first_end = min((at for at in map(data.find, b"\n\r") if at >= 0), default=len(data))
            if len(rest) + first_end > LONGEST_LINE:
                raise InputError(f"{self.name} has a line {TOO_LONG}.")
            # A read may end between the two bytes of a Windows line end.
            passed = b"\n" if data.endswith(b"\r") else b""
            end = len(data) if piece.last else after_last_line(data, len(data))
            if end or piece.last:
                yield piece._replace(data=b"".join([rest, memoryview(data)[:end]]))
                rest = b""
            rest += data[end:]
        if piece and rest:
            yield piece._replace(data=rest)

    def _decoded(self) -> Iterator[Piece]:
        try:
            pieces = self._read_pipe() if self.is_pipe else self._read_file()
            if self._encoding:
                decode = codecs.getincrementaldecoder(self._encoding)().decode
                pieces = (p._replace(data=decode(p.data, p.last).encode()) for p in pieces)
            yield from pieces
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self.name} is a damaged gzip file: {error}.") from None
        except UnicodeError as error:
            raise InputError(f"{self.name} is not {self._encoding} text: {error}.") from None

    def _read_file(self) -> Iterator[Piece]:
        with open(self._path, "rb") as raw:
            file, size = _unzipped(raw), max(os.path.getsize(self._path), 1)
            wanted, last = HEAD_BYTES, False
            while not last:
                data = file.read(wanted)
                wanted, last = BLOCK_BYTES, len(data) < wanted
                yield Piece(data, raw.tell(), raw.tell() / size, last)

    def _read_pipe(self) -> Iterator[Piece]:
        """Whatever has arrived: one line of a slow pipe, or a large block of a fast one."""

        def reads() -> Iterator[bytes]:
            # A reader of its own, because Python cannot exit while a thread holds sys.stdin.
            named = self._path != "-"
            with open(self._path if named else sys.stdin.fileno(), "rb", closefd=named) as raw:
                file = _unzipped(raw)
                while data := file.read1(_PIPE_BYTES):
                    yield data

        for ready in ahead(reads(), BLOCK_BYTES // _PIPE_BYTES // 2, may_hang=True):
            yield Piece(b"".join(ready), 0, 0.0, False)


def after_last_line(data: bytes, stop: int) -> int:
    """Where the whole lines of `data[:stop]` end."""
    end = data.rfind(b"\n", 0, stop) + 1
    return max(end, data.rfind(b"\r", end, stop) + 1)


def _unzipped(raw: BufferedReader) -> BufferedReader | gzip.GzipFile:
    return gzip.GzipFile(fileobj=raw) if raw.peek(1).startswith(b"\x1f") else raw
