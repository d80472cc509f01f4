"""What `cluster` and `predict` leave behind: the labels, the events, the summary and pictures."""

import json
import os
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from codas_gpu.cli import exemplars
from codas_gpu.cli.checkpoints.progress import Progress
from codas_gpu.cli.checkpoints.recorder import Recorder
from codas_gpu.cli.console import Meter, show
from codas_gpu.cli.events import open_events, write_events
from codas_gpu.cli.label_counts import LabelCounts
from codas_gpu.cli.paths import check_outputs, check_report
from codas_gpu.cli.stopping import Stopped
from codas_gpu.cli.summary import run_facts, run_record
from codas_gpu.cli.tables import Chunk, InputError, Stream, input_files
from codas_gpu.cli.tables.lines import is_pipe
from codas_gpu.cli.tables.writers import TEXT_SUFFIXES, Write, open_table, output_file, suffix
from codas_gpu.model.model import Model
from codas_gpu.model.tuning.sampling import Sampler

LABELS = np.dtype([("cluster", np.int64)])
_SCORED = np.dtype([("cluster", np.int64), ("score", np.float64)])
_PICTURES = (".png", ".svg", ".pdf")


class Results:
    def __init__(self, arguments: Namespace, labels: str) -> None:
        """Checks where everything will go, so that no long run fails at its end.

        `labels` is "final", "arrival" or "predicted".
        """
        self._arguments, self.labels = arguments, labels
        self.is_scored: bool = arguments.score
        self.columns = _SCORED if self.is_scored else LABELS
        self.from_pipe = any(map(is_pipe, arguments.inputs))
        self.output: str | None = arguments.output
        if self.output is None and (self.from_pipe or not sys.stdout.isatty()):
            self.output = "-"  # a whole file's labels would only flood a terminal
        learns = labels != "predicted"
        check_outputs(
            [*input_files(arguments.inputs), *([] if learns else [arguments.model])],
            {
                "--model": arguments.model if learns else None,
                "--output": self.output,
                "--json": arguments.json,
                "--plot": arguments.plot,
                "--events": arguments.events,
                "--report": arguments.report,
            },
        )
        check_report(arguments.report)
        if arguments.plot and Path(arguments.plot).suffix.lower() not in _PICTURES:
            raise InputError(f"{arguments.plot}: a picture's name ends in {', '.join(_PICTURES)}.")
        self._to_file = self.output is not None and not is_pipe(self.output)
        self._is_text = self.output is None or suffix(self.output) in TEXT_SUFFIXES
        # A pipe's rows come once, so the labels of an earlier run must stay.
        self._appends = learns and arguments.resume and self.from_pipe and self._has_output()
        if self._appends and not self._is_text:
            raise InputError(
                f"{self.output} holds the labels of an earlier run, and only .csv and .tsv can be "
                "added to. Choose another file."
            )
        to_terminal = self.output == "-" and sys.stdout.isatty()
        self.meter = Meter(wanted=not (arguments.quiet or to_terminal))
        self._counts = LabelCounts()
        self._write: Write | None = None
        self._events: IO[str] | None = None
        self._keeps_output = False
        self._sampler: Sampler | None = None

    @property
    def open_outputs(self) -> list[str]:
        """The files that grow as the model learns."""
        paths = self._arguments.events, self.from_pipe and self._is_text and self.output
        return [path for path in paths if path and not is_pipe(path)]

    @property
    def is_lost_if_killed(self) -> bool:
        """Whether a pipe's labels go to a file that is of no use until it is complete."""
        return self._to_file and self.from_pipe and not self._is_text

    @property
    def waits_for_the_end(self) -> bool:
        """Whether arrival labels go from files to a file, which a resumed run must write whole."""
        return self._to_file and not self.from_pipe and self.labels == "arrival"

    @contextmanager
    def writing(
        self, model: Model, stream: Stream, recorder: Recorder | None = None
    ) -> Iterator[None]:
        """Within this, `add` writes. A file's labels appear whole or not at all."""
        self._model, self._stream, self._recorder = model, stream, recorder
        self._stack = ExitStack()
        try:
            # A pipe's labels so far are kept, whatever goes wrong.
            with closing(self._stack) if self.from_pipe else self._stack:
                yield
                self._open_output()  # an input without rows gets an output without rows
        except Stopped:
            if self.from_pipe:  # that is how a live feed ends
                self.conclude()
            raise

    def open(self) -> None:
        """Create the `open_outputs`."""
        if self.from_pipe:
            self._open_output()
        if (path := self._arguments.events) and not self._events:
            appends = self._arguments.resume
            self._events = self._stack.enter_context(open_events(path, appends))

    def write_events(self, progress: Progress) -> None:
        """Write the model's events that came after those on record."""
        self.open()
        if self._events and self._model.n_events > progress.events:
            write_events(self._events, self._model.events(since=progress.events))
        progress.events = self._model.n_events

    def keep_existing_output(self) -> None:
        self._keeps_output = self._has_output()

    def add(self, chunk: Chunk, columns: Sequence[np.ndarray]) -> None:
        """Take the labels of a chunk's samples, and their scores if those were asked for."""
        if write := self._open_output():
            write(chunk.carried, spread(chunk, columns))
        self._counts.add(chunk, columns[0])
        if self._arguments.plot or self._arguments.report:
            self._sampler = self._sampler or Sampler(chunk.rows.shape[1])
            self._sampler.add(chunk.samples)

    def conclude(self) -> None:
        """Show the summary, and save it, the picture and the report."""
        arguments, model = self._arguments, self._model
        record = run_record(model, self._stream, self._counts)
        record |= {"labels": self.labels, "seconds": self.meter.seconds}
        if self._recorder and self.from_pipe:
            record["piped_rows"] = self._recorder.progress.piped
        if arguments.json:
            with output_file(arguments.json) as file:
                file.write(json.dumps(record, indent=2).encode() + b"\n")
        if not arguments.quiet:
            where = "standard output" if self.output == "-" else self.output
            where = f"{self.labels}, in {where}" if self._write else "not written"
            where += "; give --output FILE" * (self.output is None)
            show([*run_facts(record, self._stream.first.source.named), ("Labels", where)])
        rows = self._sampler.sample().rows if self._sampler and self._sampler.n_rows else None
        if arguments.plot:
            from codas_gpu.plotting import plot  # matplotlib is slow to import

            plot(model, rows, path=arguments.plot)
        if arguments.report:
            from codas_gpu.plotting.page import report

            report(model, arguments.report, rows, texts=self._exemplar_texts())

    def _exemplar_texts(self) -> dict[int, str]:
        """Of the exemplars that are in this run's files, by another pass over those."""
        stream, files = self._stream, self._recorder.files if self._recorder else {}
        if not stream.carried.names:
            return {}
        positions, _ = exemplars.positions_and_clusters(self._model.clusters())
        finders = {
            at: exemplars.Finder(stream, file.spans, positions) for at, file in files.items()
        }
        deque(exemplars.searched(stream, finders), maxlen=0)
        return exemplars.texts(exemplars.found_rows(finders.values()))

    def _has_output(self) -> bool:
        return self._to_file and os.path.isfile(str(self.output))

    def _open_output(self) -> Write | None:
        if self.output is not None and self._write is None and not self._keeps_output:
            mode = "ab" if self._appends else "wb" if self.from_pipe else None
            table = open_table(self.output, self._stream.carried, self.columns, mode)
            self._write = self._stack.enter_context(table)
        return self._write


def spread(chunk: Chunk, columns: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The labels and scores of a chunk's samples, with -1 and NaN put in for its invalid rows."""
    return [chunk.spread(values, fill) for values, fill in zip(columns, (-1, np.nan), strict=False)]
