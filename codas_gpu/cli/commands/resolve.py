"""`codas-gpu resolve`."""

from argparse import Namespace

import numpy as np

from codas_gpu.cli.console import say
from codas_gpu.cli.paths import check_outputs
from codas_gpu.cli.results import LABELS
from codas_gpu.cli.tables import Features, InputError, Options, Stream
from codas_gpu.cli.tables.writers import open_table
from codas_gpu.model import model_file


def run(arguments: Namespace) -> int:
    check_outputs([arguments.model, arguments.labels], {"--output": arguments.output})
    state = model_file.load(arguments.model).state
    stream = Stream([arguments.labels], Options(), Features(1, LABELS.names, "a table of labels"))
    rows = changed = 0
    with open_table(arguments.output, stream.carried, LABELS) as write:
        for chunk in stream.chunks(carry=True):
            old = chunk.rows[:, 0]
            if (wrong := (old % 1 != 0) | (old < -1) | (old > 2**53)).any():
                raise InputError(f"{arguments.labels}: {old[wrong][0]:g} is not a cluster's id.")
            new = state.membership.resolve(old.astype(np.int64))
            write(chunk.carried, [new])
            rows, changed = rows + chunk.size, changed + int(np.count_nonzero(new != old))
    say(f"{changed:,} of {rows:,} labels changed.")
    return 0
