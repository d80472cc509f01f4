"""`codas-gpu cluster`."""

import os
from argparse import Namespace

from codas_gpu.cli.checkpoints.progress import Progress
from codas_gpu.cli.commands.predict import label
from codas_gpu.cli.console import say
from codas_gpu.cli.initial_model import calibrated, continued, given_parameters
from codas_gpu.cli.inputs import open_stream
from codas_gpu.cli.learning import Learning
from codas_gpu.cli.results import Results
from codas_gpu.cli.stopping import one_step
from codas_gpu.cli.tables import InputError, Stream
from codas_gpu.cli.tables.lines import is_pipe
from codas_gpu.core.parameters import Parameters
from codas_gpu.model import model_file
from codas_gpu.model.model import Model
from codas_gpu.model.snapshot import Snapshot
from codas_gpu.runtime.atomic import remove_drafts


def run(arguments: Namespace) -> int:
    parameters = Parameters(**given_parameters(arguments))
    from_pipe = any(map(is_pipe, arguments.inputs))
    labels = arguments.labels or ("arrival" if from_pipe else "final")
    if from_pipe and labels == "final":
        raise InputError(
            "final labels take a second pass, which a pipe does not allow. Save the rows to a "
            "file, or bring arrival labels up to date with `codas-gpu resolve`."
        )
    results = Results(arguments, resume=arguments.resume)
    snapshot, progress = _saved(arguments)
    progress.renumber = labels == "final" and (snapshot is None or progress.renumber)
    if from_pipe and snapshot:
        say(f"{arguments.model} holds {snapshot.state.seen:,} rows; those that arrive follow them.")

    stream = open_stream(arguments, snapshot)
    learning = Learning(stream, progress, arguments.model, arguments.checkpoint_every)
    # With files in and out, a resumed run must be able to write the labels of all rows.
    to_file = results.output is not None and not is_pipe(results.output)
    spooled = labels == "arrival" and to_file and not from_pipe and arguments.model is not None
    at_once = labels == "arrival" and not spooled
    if spooled:
        learning.open_spools()
    chunks = stream.chunks(learning.starts(), carry=at_once)
    if snapshot is None:
        snapshot, chunks = calibrated(parameters, stream, chunks, results.meter)
    model = Model(snapshot, arguments.backend)

    with results.writing(model, stream, labels):
        with results.meter.timing("learning"):
            learning.learn(model, chunks, results.meter, results.add if at_once else None)
        if not at_once:
            _end_learning(model, learning)
        if labels == "final":
            label(model, stream, results)
        elif spooled:
            _write_spooled(stream, learning, results)
    learning.conclude()
    results.conclude()
    return 0


def _saved(arguments: Namespace) -> tuple[Snapshot | None, Progress]:
    path = arguments.model
    if path is None and (arguments.resume or arguments.checkpoint_every):
        raise InputError("--resume and --checkpoint-every need --model FILE.")
    if path is not None and is_pipe(path):
        raise InputError(f"--model needs a file, and {path} is not one.")
    if arguments.resume:  # a killed run may have left half of a file
        for output in filter(None, (path, arguments.output, arguments.json, arguments.plot)):
            remove_drafts(output)
    if path is None or not os.path.exists(path):
        return None, Progress()
    if not arguments.resume:
        raise InputError(f"{path} exists. Give --resume to continue it, or choose another file.")
    snapshot = model_file.load(path)
    record = snapshot.progress
    return continued(snapshot, arguments), Progress.read(record, path)


def _end_learning(model: Model, learning: Learning) -> None:
    with one_step():
        if learning.progress.renumber:
            model.finish()
        learning.progress.stage, learning.progress.renumber = "labelling", False
        learning.save()


def _write_spooled(stream: Stream, learning: Learning, results: Results) -> None:
    files = [file for file in learning.files if file]
    starts = [file.rows - file.unwritten if file.unwritten else None for file in files]
    with results.meter.timing("labelling"):
        for chunk in stream.chunks(starts, carry=True):
            file = files[chunk.input]
            chunk = chunk.part(0, max(file.rows - chunk.start, 0))  # the file may have grown since
            if chunk.size:
                done = chunk.start - (file.rows - file.unwritten)
                labels = learning.spools[chunk.input].read(done, chunk.size)
                results.add(chunk, labels if chunk.valid is None else labels[chunk.valid])
                results.meter.advance(chunk.size, chunk.share, labels)
