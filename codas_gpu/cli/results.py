"""What `cluster` and `predict` leave behind: the labels, the summary and the picture."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np

from codas_gpu.cli.console import Meter, show
from codas_gpu.cli.paths import check_outputs
from codas_gpu.cli.stopping import Stopped
from codas_gpu.cli.summary import run_facts, run_record
from codas_gpu.cli.tables import Chunk, InputError, Stream
from codas_gpu.cli.tables.lines import is_pipe
from codas_gpu.cli.tables.writers import TEXT_SUFFIXES, Write, open_table, output_file, suffix
from codas_gpu.cli.tally import Tally
from codas_gpu.model.model import Model
from codas_gpu.model.tuning.sampling import Sampler

LABELS = np.dtype([("cluster", np.int64)])
_SCORED = np.dtype([("cluster", np.int64), ("score", np.float64)])
_PICTURES = (".png", ".svg", ".pdf")


class Results:
    def __init__(self, arguments: Namespace, *, scored: bool = False, resume: bool = False) -> None:
        """Checks where everything will go, so that no long run fails at its end."""
        self._arguments, self._columns = arguments, _SCORED if scored else LABELS
        self._from_pipe = any(map(is_pipe, arguments.inputs))
        self.output: str | None = arguments.output
        if self.output is None and (self._from_pipe or not sys.stdout.isatty()):
            self.output = "-"  # a whole file's labels would only flood a terminal
        reads_model = arguments.command == "predict"
        check_outputs(
            arguments.inputs + [arguments.model] * reads_model,
            {
                "--model": None if reads_model else arguments.model,
                "--output": self.output,
                "--json": arguments.json,
                "--plot": arguments.plot,
            },
        )
        if arguments.plot and Path(arguments.plot).suffix.lower() not in _PICTURES:
            raise InputError(f"{arguments.plot}: a picture's name ends in {', '.join(_PICTURES)}.")
        is_text = self.output is None or suffix(self.output) in TEXT_SUFFIXES
        # A pipe's rows come once, so the labels of an earlier run must stay.
        self._appends = resume and self._from_pipe and os.path.isfile(self.output or "")
        if self._appends and not is_text:
            raise InputError(
                f"{self.output} holds the labels of an earlier run, and only .csv and .tsv can be "
                "added to. Choose another file."
            )
        to_terminal = self.output == "-" and sys.stdout.isatty()
        self.meter = Meter(wanted=not (arguments.quiet or to_terminal))
        self._tally = Tally()
        self._write: Write | None = None
        self._sampler: Sampler | None = None

    @contextmanager
    def writing(self, model: Model, stream: Stream, labels: str) -> Iterator[None]:
        """Within this, `add` writes. A file's labels appear whole or not at all."""
        self._model, self._stream, self._labels, self._stack = model, stream, labels, ExitStack()
        try:
            # A pipe's labels so far are kept, whatever goes wrong.
            with closing(self._stack) if self._from_pipe else self._stack:
                yield
        except Stopped:
            if self._from_pipe:  # that is how a live feed ends
                self.conclude()
            raise

    def add(self, chunk: Chunk, labels: np.ndarray, scores: np.ndarray | None = None) -> None:
        """Take the labels of a chunk's samples."""
        if self.output is not None:
            if self._write is None:
                mode = "ab" if self._appends else "wb" if self._from_pipe else None
                table = open_table(self.output, self._stream.carried, self._columns, mode)
                self._write = self._stack.enter_context(table)
            scored = [] if scores is None else [chunk.spread(scores, np.nan)]
            self._write(chunk.carried, [chunk.spread(labels), *scored])
        self._tally.add(chunk, labels)
        if self._arguments.plot:
            self._sampler = self._sampler or Sampler(chunk.rows.shape[1])
            self._sampler.add(chunk.samples)

    def conclude(self) -> None:
        """Show the summary, and save it and the picture."""
        arguments, model, labels = self._arguments, self._model, self._labels
        record = run_record(model, self._stream, self._tally)
        record |= {"labels": labels, "seconds": self.meter.seconds}
        if arguments.json:
            with output_file(arguments.json) as file:
                file.write(json.dumps(record, indent=2).encode() + b"\n")
        if not arguments.quiet:
            where = "standard output" if self.output == "-" else self.output
            where = f"{labels}, in {where}" if self._write else "not written"
            where += "; give --output FILE" * (self.output is None)
            show([*run_facts(record, self._stream.tables[0].source.named), ("Labels", where)])
        if arguments.plot:
            from codas_gpu.plotting import plot  # matplotlib is slow to import

            plot(model, self._sampler and self._sampler.sample().rows, path=arguments.plot)
