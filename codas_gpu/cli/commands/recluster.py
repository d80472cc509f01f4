"""`codas-gpu recluster`."""

import os
from argparse import Namespace

from codas_gpu.cli.console import show
from codas_gpu.cli.paths import check_outputs
from codas_gpu.cli.summary import model_facts, model_record
from codas_gpu.cli.tables import InputError
from codas_gpu.model import model_file
from codas_gpu.model.model import Model
from codas_gpu.runtime.writer_lock import only_writer


def run(arguments: Namespace) -> int:
    output, link, min_samples = arguments.output, arguments.link, arguments.min_samples
    with only_writer(output or arguments.model):
        if output and os.path.exists(output):
            raise InputError(f"{output} exists. Choose another file.")
        check_outputs([], {"--output": output})
        model = Model(model_file.load(arguments.model), arguments.backend)
        before = model.sizes()[1]
        if not arguments.freeze or (link, min_samples) != (None, None):
            model.recluster(link, min_samples)
        if arguments.freeze:
            model.freeze()
        model_file.save(model.snapshot(), output or arguments.model)
    saved = output or f"{arguments.model}, in place of the model with {before:,} clusters"
    show([*model_facts(model_record(model)), ("Saved", saved)])
    return 0
