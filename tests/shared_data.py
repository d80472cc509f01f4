"""Third-party data sets, which are read in place and are not part of the project."""

import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("CODAS_DATA", Path(__file__).parents[2] / "shared" / "data"))
PAPER_SETS = ("chainlink", "ds1", "ds2", "ds3", "gaussian", "spiral")


def data_file(name):
    """The path of a data file; skips the test where it is absent."""
    if not (FOLDER / name).exists():
        pytest.skip(f"third-party data {name} is absent; set CODAS_DATA to its folder")
    return FOLDER / name
