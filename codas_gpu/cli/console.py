"""What people see. Text goes through `plain`, so that a file cannot send markup or escapes."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from codas_gpu.cli.tables.escaping import visible

_errors = Console(stderr=True, highlight=False)


def plain(text: str, style: str = "") -> Text:
    text = text.encode(errors="backslashreplace").decode()  # a file's name need not be Unicode
    return Text(visible(text).replace("\r", "\\r"), style)


def say(text: str, style: str = "") -> None:
    """A message on standard error."""
    _errors.print(plain(text, style), soft_wrap=True)


def warn(text: str) -> None:
    say(f"codas-gpu: warning: {text}", "yellow")


def show(facts: Sequence[tuple[str, str]], *, stderr: bool = True) -> None:
    """Names and values, side by side."""
    console = _errors if stderr else Console()
    if not console.is_terminal:  # a log gets whole lines, to be searched
        width = max(len(name) for name, _ in facts)
        for name, value in facts:
            console.print(plain(f"{name:{width}}  {value}"), soft_wrap=True)
        return
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in facts:
        table.add_row(plain(name, "bold cyan"), plain(value))
    console.print(table)


def show_table(names: Sequence[str], rows: Sequence[Sequence[Sequence[str]]]) -> None:
    """A table on standard output. A cell that is a list has a line for each item."""
    table = Table(*names, box=None, header_style="bold cyan", pad_edge=False)
    for row in rows:
        lines = ([cell] if isinstance(cell, str) else cell for cell in row)
        table.add_row(
            *(Text("\n").join(plain(" ".join(x.split())) for x in each) for each in lines)
        )
    Console().print(table)


class Meter:
    """Times the passes over the input, and shows the present one live on a terminal."""

    def __init__(self, wanted: bool) -> None:
        self.seconds: dict[str, float] = {}
        self.is_live = wanted and _errors.is_terminal
        self.sizes: tuple[int, int] | None = None  # of micro-clusters and of clusters
        self._begin("")

    def _begin(self, name: str) -> None:
        self._name, self._started = name, time.perf_counter()
        self._rows, self._share = 0, 0.0
        self._noise: int | None = None

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        self._begin(name)
        with ExitStack() as stack:
            if self.is_live:
                from rich.live import Live

                live = Live(self, console=_errors, transient=True, redirect_stdout=False)
                stack.enter_context(live)
            try:
                yield
            finally:
                self.seconds[name] = time.perf_counter() - self._started

    def advance(self, rows: int, share: float, labels: np.ndarray | None = None) -> None:
        self._rows, self._share = self._rows + rows, share
        if self.is_live and labels is not None:
            self._noise = (self._noise or 0) + int(np.count_nonzero(labels < 0))

    def __rich__(self) -> Table:
        from rich.progress_bar import ProgressBar

        rate = self._rows / max(time.perf_counter() - self._started, 1e-3)
        facts = [f"{self._rows:,} rows", f"{rate:,.0f} a second"]
        if self.sizes:
            facts += [f"{self.sizes[0]:,} micro-clusters", f"{self.sizes[1]:,} clusters"]
        if self._noise is not None:
            facts.append(f"{self._noise / max(self._rows, 1):.1%} noise")
        bar = ProgressBar(1.0 if self._share else None, self._share, width=12)
        table = Table.grid(padding=(0, 1))
        table.add_row(plain(self._name.capitalize(), "bold cyan"), bar, plain(", ".join(facts)))
        return table
