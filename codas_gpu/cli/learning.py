"""The pass that learns, with its checkpoints."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from codas_gpu.cli.checkpoints.saving import Checkpoints
from codas_gpu.cli.console import say, warn
from codas_gpu.cli.results import Results, spread
from codas_gpu.cli.stopping import OneStep, Stopped
from codas_gpu.cli.summary import pipe_position
from codas_gpu.cli.tables import Chunk, Stream
from codas_gpu.errors import CapacityError
from codas_gpu.model.input import Batch

PIPE_CHECKPOINT_SECONDS = 30.0  # the longest that a pipe's row waits to be saved


class Learning:
    """Learns a chunk at a time. Each step changes the model, its record and the outputs alike."""

    def __init__(
        self, stream: Stream, checkpoints: Checkpoints, results: Results, every: int | None
    ) -> None:
        self._stream, self._checkpoints, self._results = stream, checkpoints, results
        self._model, self._recorder, self._every = checkpoints.model, checkpoints.recorder, every
        self._emits = results.labels == "arrival" and not checkpoints.spools
        self._lock = threading.Lock()  # held for a step, and for a checkpoint between steps
        self._has_begun = False
        self._is_in_step = True  # False from the start of a step until all its parts are done
        self._unsaved_since: float | None = None

    def run(self) -> None:
        meter = self._results.meter
        try:
            if self._results.open_outputs and self._recorder.progress.events < self._model.n_events:
                with OneStep():
                    self._begin()  # those events will be written even if no row comes
            with meter.timing("learning"), self._saving_in_silence():
                for chunk in self._recorder.chunks(carry=self._emits):
                    with OneStep(), self._lock:
                        chunk = self._recorder.unlearned(chunk)
                    for piece in self._pieces(chunk):
                        with OneStep(), self._lock:
                            meter.advance(piece.size, piece.share, self._step(piece))
                            if meter.is_live:
                                meter.sizes = self._model.sizes()
        except (Stopped, Exception) as error:
            has_saved = self._save_after(error)
            if isinstance(error, CapacityError) and not has_saved:
                raise ValueError(str(error).partition(" The model holds")[0]) from None
            raise

    def _pieces(self, chunk: Chunk) -> Iterator[Chunk]:
        """The chunk, cut where a checkpoint is due."""
        while self._every and chunk.size > (due := self._every - self._model.seen % self._every):
            yield chunk.part(0, due)
            chunk = chunk.part(due)
        if chunk.size:
            yield chunk

    def _step(self, piece: Chunk) -> np.ndarray:
        if not self._has_begun:
            self._begin()
        position, self._is_in_step = self._model.seen, False
        try:
            with self._stream.naming(piece):
                columns = self._learn(Batch(piece.samples, times=piece.sample_times))
        except CapacityError as error:  # the rows before the one that was too many are learned
            count = self._model.seen - position
            stop = count if piece.valid is None else int(np.flatnonzero(piece.valid)[count])
            if stop:
                self._account_for(piece.part(0, stop), position, error.arrivals)
            self._is_in_step = True
            raise
        except ValueError:
            self._is_in_step = self._model.seen == position
            raise
        self._account_for(piece, position, columns)
        if self._is_due(len(columns[0])):
            self._checkpoint()
        return columns[0]

    def _learn(self, batch: Batch) -> Sequence[np.ndarray]:
        """The labels, and the scores if they are wanted."""
        if self._results.is_scored:
            return self._model.learn_and_score(batch)
        return [self._model.learn(batch)]

    def _begin(self) -> None:
        """Before anything is added to an output, a checkpoint must say where it ended."""
        self._has_begun = self._recorder.progress.interrupted = True
        self._results.open()
        if self._results.open_outputs:
            self._checkpoint()

    def _account_for(self, piece: Chunk, position: int, columns: Sequence[np.ndarray]) -> None:
        self._recorder.note(piece, position, len(columns[0]))
        self._unsaved_since = self._unsaved_since or time.monotonic()
        if spools := self._checkpoints.spools:
            spools.append(self._recorder.file_of(piece), spread(piece, columns))
        else:
            self._recorder.forget_unwritten(piece)
        self._results.write_events(self._recorder.progress)
        if self._emits:
            self._recorder.progress.unlabelled += piece.size * self._results.is_lost_if_killed
            self._results.add(piece, columns)
        self._is_in_step = True

    def _is_due(self, n_learned: int = 0) -> bool:
        if self._every and n_learned and self._model.seen % self._every == 0:
            return True
        waited = time.monotonic() - (self._unsaved_since or np.inf)
        return self._stream.is_pipe and waited >= PIPE_CHECKPOINT_SECONDS

    def _checkpoint(self) -> None:
        self._unsaved_since = None
        self._checkpoints.save(self._results.open_outputs)

    @contextmanager
    def _saving_in_silence(self) -> Iterator[None]:
        """While this thread waits for a pipe, another takes the checkpoints that fall due."""
        if not (self._stream.is_pipe and self._checkpoints.path):
            yield
            return

        def watch() -> None:
            while not ended.wait(PIPE_CHECKPOINT_SECONDS / 30):
                with self._lock:
                    try:
                        if self._is_in_step and self._is_due():
                            self._checkpoint()
                    except OSError as error:
                        self._unsaved_since = time.monotonic()
                        warn(f"no checkpoint was saved: {error}")

        ended, thread = threading.Event(), threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _save_after(self, error: BaseException) -> bool:
        """Files can be read again from the last checkpoint, but a pipe's rows come only once."""
        path, progress = self._checkpoints.path, self._recorder.progress
        if not (path and self._has_begun and (isinstance(error, Stopped) or self._stream.is_pipe)):
            return False
        reader_has_gone = isinstance(error, BrokenPipeError)
        if not (self._is_in_step or reader_has_gone):
            say(f"{path} stays at its last checkpoint; `codas-gpu info` tells where that is.")
            return False
        progress.unlabelled = 0  # the output is completed on the way out
        self._checkpoints.save()
        if not reader_has_gone:
            holds = f"{self._model.seen:,} rows"
            holds = pipe_position(progress.piped) if self._stream.is_pipe else holds
            say(f"Saved {path}, which holds {holds}; --resume goes on.")
        return True
