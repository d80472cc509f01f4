"""`--events`: the clusters' births, merges, splits and deaths as JSON Lines."""

import json
import sys
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from typing import IO

import pyarrow as pa


def open_events(path: str, appends: bool) -> AbstractContextManager[IO[str]]:
    return (
        nullcontext(sys.stdout) if path == "-" else open(path, "a" if appends else "w", newline="")
    )


def write_events(file: IO[str], events: pa.Table) -> None:
    for event in events.to_pylist():
        file.write(json.dumps(event, default=datetime.isoformat) + "\n")
    file.flush()
