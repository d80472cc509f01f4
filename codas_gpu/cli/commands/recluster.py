"""`codas-gpu recluster`."""

import os
from argparse import Namespace

from codas_gpu.cli.console import show
from codas_gpu.cli.paths import check_outputs
from codas_gpu.cli.summary import model_facts, model_record
from codas_gpu.cli.tables import InputError
from codas_gpu.model import model_file
from codas_gpu.model.model import Model


def run(arguments: Namespace) -> int:
    if arguments.output and os.path.exists(arguments.output):
        raise InputError(f"{arguments.output} exists. Choose another file.")
    check_outputs([], {"--output": arguments.output})
    snapshot = model_file.load(arguments.model)
    model = Model(snapshot, arguments.backend)
    before = model.sizes()[1]
    model.recluster(arguments.link, arguments.min_samples)
    path = arguments.output or arguments.model
    model_file.save(model.snapshot(), path)
    saved = (
        f"{path}, in place of the model with {before:,} clusters" if not arguments.output else path
    )
    show([*model_facts(model_record(model)), ("Saved", saved)])
    return 0
