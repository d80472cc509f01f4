"""The pass that learns, with its checkpoints."""

import os
import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from codas_gpu.cli.checkpoints.progress import Progress, seal
from codas_gpu.cli.checkpoints.spool import Spool
from codas_gpu.cli.console import Meter, say
from codas_gpu.cli.stopping import Stopped, one_step
from codas_gpu.cli.tables import Chunk, Stream
from codas_gpu.errors import CapacityError
from codas_gpu.model import model_file
from codas_gpu.model.model import Model

PIPE_CHECKPOINT_SECONDS = 60

Emit = Callable[[Chunk, np.ndarray], None]


class Learning:
    """Keeps a model, its record of progress and its file in step."""

    def __init__(self, stream: Stream, progress: Progress, path: str | None, every: int | None):
        self.progress, self._path, self._every = progress, path, every
        self._stream, self._inputs = stream, [table.path for table in stream.tables]
        self.files = progress.match(self._inputs)
        self.spools: dict[int, Spool] = {}
        self._unsealed: set[int] = set()
        self._saved_at = time.monotonic()

    def starts(self) -> list[int | None]:
        """For each input, the row to go on from; None if there is nothing more to learn."""
        starts: list[int | None] = []
        for path, file in zip(self._inputs, self.files, strict=True):
            starts.append(file.rows if file else 0)
            if file and file.finished and file.n_bytes == os.path.getsize(path):
                say(f"The model has already learned {path}.")
                starts[-1] = None
            elif file and file.rows:
                say(f"The model has learned the first {file.rows:,} rows of {path}.")
        return starts

    def open_spools(self) -> None:
        for input, file in enumerate(self.files):
            if file and self._path:
                self.spools[input] = Spool(self._path, self.progress.index(file), file.unwritten)

    def conclude(self) -> None:
        """Record that all labels are written, and only then remove the spools."""
        files = [file for file in self.files if file]
        for file in files:
            file.unwritten = 0
        self.progress.stage = "done"
        self.save()
        for file in files if self._path else ():
            Spool(self._path or "", self.progress.index(file), 0).remove()

    def learn(self, model: Model, chunks: Iterable[Chunk], meter: Meter, emit: Emit | None) -> None:
        self._model, self.progress.stage = model, "learning"
        in_pipe = False
        try:
            for piece in self._pieces(chunks):
                in_pipe = self.files[piece.input] is None
                with one_step(), self._stream.naming(piece):
                    labels = model.learn(piece.samples)
                    self._note(piece, labels)
                    if emit:
                        emit(piece, labels)
                    if len(labels) and self._is_due():
                        self.save()
                meter.advance(piece.size, piece.share, labels)
                if meter.is_live:
                    meter.sizes = model.sizes()
        except (Stopped, Exception) as error:
            # A file can be read again from the last checkpoint, but a pipe's rows come only once.
            saves = self._path and (isinstance(error, Stopped) or in_pipe)
            if saves:
                self.save()
                if not isinstance(error, BrokenPipeError):
                    say(f"Saved {self._path}, which holds {model.seen:,} rows; --resume goes on.")
            if isinstance(error, CapacityError) and not saves:
                raise ValueError(str(error).partition(" The model holds")[0]) from None
            raise
        self._finish(len(self.files))

    def save(self) -> None:
        if self._path:
            for spool in self.spools.values():
                spool.sync()
            for input in self._unsealed:
                if file := self.files[input]:
                    seal(file, self._inputs[input])
            self._unsealed.clear()
            self._model.progress = self.progress.record()
            model_file.save(self._model.snapshot(), self._path)
            self._saved_at = time.monotonic()

    def _pieces(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """The chunks, cut where a checkpoint is due."""
        for chunk in chunks:
            self._finish(chunk.input)
            while self._every and chunk.size > (
                due := -self._model.seen % self._every or self._every
            ):
                yield chunk.part(0, due)
                chunk = chunk.part(due)
            yield chunk

    def _note(self, chunk: Chunk, labels: np.ndarray) -> None:
        if file := self.files[chunk.input]:
            n_bytes = os.path.getsize(self._inputs[chunk.input])
            file.rows, file.n_bytes, file.finished = chunk.start + chunk.size, n_bytes, False
            self._unsealed.add(chunk.input)
            if spool := self.spools.get(chunk.input):
                spool.append(chunk.spread(labels))
            file.unwritten = file.unwritten + chunk.size if spool else 0

    def _finish(self, inputs: int) -> None:
        for file in self.files[:inputs]:
            if file:
                file.finished = True

    def _is_due(self) -> bool:
        if self._every:
            return self._model.seen % self._every == 0
        return self._stream.is_pipe and time.monotonic() > self._saved_at + PIPE_CHECKPOINT_SECONDS
