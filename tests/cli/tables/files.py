"""One clean table, ways to save it, and ways to read a file back."""

import numpy as np
import pyarrow as pa
import pytest

from codas_gpu.cli.tables import InputError, Options, Stream, feature_rows

X = np.random.default_rng(0).normal(0, 50, (40, 3)).round(4)
NAMES = ["x", "y", "z"]


def text(rows=None, delimiter=",", header=NAMES, end="\n"):
    rows = X.tolist() if rows is None else rows
    return "".join(delimiter.join(map(str, row)) + end for row in [header, *rows] if row)


def changed(row, column, cell):
    rows = X.tolist()
    rows[row][column] = cell
    return rows


def inserted(line, at, content=None):
    every = (content or text()).splitlines(keepends=True)
    return "".join([*every[:at], line + "\n", *every[at:]])


def beside(*cells):
    """The clean rows, after columns of text."""
    rows = [[*(cell.format(at + 1) for cell in cells), *row] for at, row in enumerate(X.tolist())]
    return text(rows, header=[*(f"c{at}" for at in range(len(cells))), *NAMES])


def read(*paths, **options):
    return np.concatenate(list(feature_rows(paths, Options(**options))))


def carried(*paths, **options):
    stream = Stream(paths, Options(**options))
    chunks = stream.chunks(carry=True)
    return pa.concat_tables(pa.table(c.carried, stream.carried) for c in chunks).to_pydict()


def refusal(*paths, **options):
    with pytest.raises(InputError) as caught:
        read(*paths, **options)
    return str(caught.value)
