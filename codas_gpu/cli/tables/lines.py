"""A text file or pipe, compressed or not, as pieces of whole lines in UTF-8."""

import codecs
import io
import os
import re
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from codas_gpu.cli.tables.source import InputError

LONGEST_LINE = 2**24  # bytes; 65,536 features of 25 characters take a tenth of it
HEAD_BYTES = 2**20  # a file's first piece is small, because it is read more than once
BLOCK_BYTES = 2**23
_WIDE_LINE = re.compile(rb"[^\r\n]*+\s*+[^\r\n]{65536}")  # the second line has 64 KiB or more
_CODECS = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    "bz2": rb"BZh[1-9](1AY|\x17)",
}


class Piece(NamedTuple):
    data: bytes
    share: float  # of the file, read so far
    unterminated: bool = False  # the piece is a last line that has no line end


def is_pipe(path: str) -> bool:
    """Whether an input can be read only once."""
    is_stored = os.path.isfile(path) or os.path.isdir(path)
    return path == "-" or (os.path.exists(path) and not is_stored)


class Lines:
    def __init__(self, path: str, encoding: str | None, skip: int) -> None:
        self.name = "standard input" if path == "-" else path
        self.is_pipe = is_pipe(path)
        self.skipped = skip  # lines at the start, which no piece has
        self._path, self._encoding, self._share = path, encoding, 0.0
        self._pipe = self._whole_lines()
        self._peeked: deque[Piece] = deque()

    def pieces(self, peek: bool = False) -> Iterator[Piece]:
        """The pieces from the start. With `peek`, those of a pipe are kept to be given again."""
        if not self.is_pipe:
            yield from self._whole_lines()
            return
        while self._peeked and not peek:
            yield self._peeked.popleft()
        yield from self._peeked
        for piece in self._pipe:
            if peek:
                self._peeked.append(piece)
            yield piece

    def check_text(self, data: bytes, first_row: int) -> None:
        """Refuse a piece that is not UTF-8, and say in which row."""
        try:
            data.decode()
        except UnicodeDecodeError as error:
            row = first_row + len(data[: error.start + 1].splitlines()) - 1
            raise InputError(
                f"{self.name}, row {row}: this is not UTF-8 text. Save it as UTF-8, or give its "
                "encoding, such as --encoding cp1252 or --encoding utf-16."
            ) from None

    def _whole_lines(self) -> Iterator[Piece]:
        rest, prefix, skip = b"", codecs.BOM_UTF8, self.skipped
        for data in self._decoded():
            data = data.removeprefix(prefix)
            # A read may end between the two bytes of a Windows line end.
            prefix = b"\n" if data.endswith(b"\r") else b""
            first_end = min((at for at in map(data.find, b"\n\r") if at >= 0), default=len(data))
            if len(rest) + first_end > LONGEST_LINE:
                raise InputError(
                    f"{self.name} has a line longer than the limit of {LONGEST_LINE >> 20} MiB."
                )
            if not (end := after_last_line(data, len(data))):
                rest += data
                continue
            whole, rest = b"".join([rest, memoryview(data)[:end]]), data[end:]
            if skip:
                lines = whole.splitlines(keepends=True)
                whole, skip = b"".join(lines[skip:]), max(skip - len(lines), 0)
            if whole:
                yield Piece(whole, self._share)
        if rest and not skip:
            yield Piece(rest, self._share, unterminated=True)

    def _decoded(self) -> Iterator[bytes]:
        reads = self._reads()
        try:
            # Arrow's transcoding stream wraps this same codec, but would wait to fill its buffer.
            texts = self._encoding and codecs.iterdecode(reads, self._encoding)
            yield from map(str.encode, texts) if texts else reads
        except UnicodeError as error:
            raise InputError(f"{self.name} is not {self._encoding} text: {error}.") from None

    def _reads(self) -> Iterator[bytes]:
        """Whatever has arrived: one line of a slow pipe, or megabytes of a file."""
        source = sys.stdin.fileno() if self._path == "-" else self._path
        with io.BufferedReader(io.FileIO(source, closefd=self._path != "-"), HEAD_BYTES) as file:
            if self.is_pipe and sys.platform == "linux":
                import fcntl

                with suppress(OSError):  # a larger pipe lets a fast sender fill larger pieces
                    fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, HEAD_BYTES)
            start = file.peek()
            codec = next((name for name, magic in _CODECS.items() if re.match(magic, start)), None)
            read, size = pa.input_stream(file, codec).read if codec else file.read1, HEAD_BYTES
            try:
                while data := read(size):
                    # A piece has a fixed cost for every column, so long lines get larger ones.
                    size = BLOCK_BYTES * (8 if _WIDE_LINE.match(data) else 1)
                    if not self.is_pipe:
                        self._share = file.tell() / os.path.getsize(self._path)
                    yield data
            except OSError as error:
                if error.errno:  # a fault of the system, and not of the content
                    raise
                raise InputError(f"{self.name} is a damaged {codec} file: {error}.") from None


def after_last_line(data: bytes, stop: int) -> int:
    """Where the whole lines of `data[:stop]` end."""
    end = data.rfind(b"\n", 0, stop) + 1
    return max(end, data.rfind(b"\r", end, stop) + 1)
