"""Keeps the record of progress up to date as one run learns its inputs."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from codas_gpu.cli.checkpoints.fingerprint import Fingerprint
from codas_gpu.cli.checkpoints.matching import Match, Stored
from codas_gpu.cli.checkpoints.progress import LearnedFile, Progress
from codas_gpu.cli.console import say
from codas_gpu.cli.tables import Chunk, InputError, Stream
from codas_gpu.cli.tables.lines import is_pipe


@dataclass
class _Input:
    """One input file of this run."""

    path: str
    stored: Stored
    file: LearnedFile
    is_learned: bool  # so that it need not be read
    is_vouched_for: bool  # its first rows count as learned, whatever their digest
    fingerprint: Fingerprint | None = None  # from when it is read until it has ended
    n_samples: int = 0  # its valid rows so far


class Recorder:
    """`stored` is None in a run without a model file, which needs no digests."""

    def __init__(
        self,
        stream: Stream,
        progress: Progress,
        stored: Sequence[Stored] | None,
        matches: Sequence[Match],
        if_changed: str,
    ) -> None:
        self.progress, self._stream, self._digests = progress, stream, stored is not None
        self._inputs: dict[int, _Input] = {}
        self._reading: _Input | None = None
        for at, (table, match) in enumerate(zip(stream.tables, matches, strict=True)):
            if not is_pipe(table.path):
                as_stored = stored[at] if stored else Stored()
                self._inputs[at] = _planned(table.path, as_stored, match, if_changed)

    @property
    def files(self) -> dict[int, LearnedFile]:
        """By the input's position, the files of which any rows are learned."""
        return {at: input.file for at, input in self._inputs.items() if input.file.rows}

    def file_of(self, chunk: Chunk) -> LearnedFile:
        return self._inputs[chunk.input].file

    def announce(self) -> None:
        learned = [input.path for input in self._inputs.values() if input.is_learned]
        if learned:
            others = f" and {len(learned) - 1:,} more of the inputs" * (len(learned) > 1)
            say(f"The model has already learned {learned[0]}{others}.")
        for input in self._inputs.values():
            if input.file.rows and not input.is_learned:
                say(f"The model has learned the first {input.file.rows:,} rows of {input.path}.")

    def starts(self) -> list[int | None]:
        """For each input, its first row that is not learned; None if it is known to have none."""
        inputs = (self._inputs.get(at) for at in range(len(self._stream.tables)))
        return [(None if each.is_learned else each.file.rows) if each else 0 for each in inputs]

    def chunks(self, carry: bool) -> Iterator[Chunk]:
        """Every row of the inputs that are not wholly learned, to be passed to `unlearned`."""
        return self._stream.chunks([None if row is None else 0 for row in self.starts()], carry)

    def unlearned(self, chunk: Chunk) -> Chunk:
        """The part of the next chunk that is to be learned, and then passed to `note`."""
        input = self._inputs.get(chunk.input)
        if input is not self._reading:
            self.end_input()
            self._reading = input
            if input and self._digests:
                input.fingerprint = Fingerprint()
        if not (input and input.fingerprint and chunk.start < input.file.rows):
            return chunk
        known = chunk.part(0, input.file.rows - chunk.start)
        input.fingerprint.add(known)
        input.n_samples = input.fingerprint.n_samples
        has_all = input.fingerprint.n_rows == input.file.rows
        if has_all and not (input.is_vouched_for or input.file.has(input.fingerprint.digests())):
            self._reading = None
            raise InputError(f"{input.path} changed while it was being read. Run again.")
        return chunk.part(known.size)

    def note(self, chunk: Chunk, position: int, n_samples: int) -> None:
        """Record a chunk whose samples are now in the stream from `position` on."""
        if not (input := self._inputs.get(chunk.input)):
            self.progress.piped += chunk.size
            return
        file = input.file
        if not file.rows:
            self.progress.files.append(file)
        if input.fingerprint:
            input.fingerprint.add(chunk)
        file.add_span(position, input.n_samples, n_samples)
        input.n_samples += n_samples
        file.rows, file.finished, file.written = chunk.start + chunk.size, False, []
        file.unterminated = chunk.unterminated

    def forget_unwritten(self, chunk: Chunk) -> None:
        """A chunk's labels were not spooled, so those in the spool are no longer the last rows'."""
        if input := self._inputs.get(chunk.input):
            input.file.unwritten = 0

    def end_input(self) -> None:
        """The input that was being read has no more rows."""
        if self._reading and (self.seal() or not self._digests):
            self._reading.file.finished = True
            self._reading.fingerprint = None
        self._reading = None

    def seal(self) -> bool:
        """Bring the digests of the input that is being read up to date, if it has caught up."""
        input = self._reading
        if not (input and input.fingerprint and input.fingerprint.n_rows == input.file.rows):
            return False
        input.file.update(input.fingerprint)
        input.file.name = os.path.basename(input.path)
        input.file.finished = False
        input.file.n_bytes, input.file.bytes_digest = input.stored
        return True


def _planned(path: str, stored: Stored, match: Match, if_changed: str) -> _Input:
    changed = match.changed
    if match.repeats and if_changed != "learn":
        raise InputError(
            f"{path} repeats rows that the model has learned from {match.repeats.name}. Remove "
            "them from it, or give --if-changed learn to learn them again."
        )
    if changed and if_changed == "refuse":
        raise InputError(_refusal(path, changed))
    if changed and if_changed == "skip":
        return _Input(path, stored, changed, match.n_rows < changed.rows, True)
    file = match.file or LearnedFile(os.path.basename(path))
    is_learned = match.is_learned and file.finished  # otherwise its end is yet to be recorded
    return _Input(path, stored, file, is_learned, bool(file.version_1_digests))


def _refusal(path: str, file: LearnedFile) -> str:
    rows = f"{'' if file.finished else 'first '}{file.rows:,} rows"
    if file.name == os.path.basename(path):
        cause = f"{path} has changed since the model learned its {rows}"
    else:
        cause = f"{path} is a changed copy of {file.name}, whose {rows} the model has learned"
    if file.unterminated:
        cause += ", the last of which had no line end and may have been incomplete"
    return (
        f"{cause}. A model cannot unlearn rows. Restore the file; or give --if-changed skip to "
        f"learn only what follows its first {file.rows:,} rows, or --if-changed learn to learn all "
        "of it as new; or start a new model."
    )
