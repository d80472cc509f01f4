"""All that `cluster` settles before it learns: the model, and its place in the inputs."""

import hashlib
import os
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

from codas_gpu.cli.checkpoints.matching import Match, Stored, match
from codas_gpu.cli.checkpoints.open_outputs import cut_back
from codas_gpu.cli.checkpoints.progress import Progress
from codas_gpu.cli.checkpoints.python_rows import are_next
from codas_gpu.cli.checkpoints.recorder import Recorder
from codas_gpu.cli.checkpoints.saving import Checkpoints
from codas_gpu.cli.checkpoints.spool import Spools
from codas_gpu.cli.console import say, warn
from codas_gpu.cli.initial_model import continued, empty_model, given_parameters
from codas_gpu.cli.inputs import open_stream
from codas_gpu.cli.results import Results
from codas_gpu.cli.summary import pipe_position
from codas_gpu.cli.tables import InputError, Stream, input_files
from codas_gpu.cli.warm_up import warm_up
from codas_gpu.core.parameters import Parameters
from codas_gpu.model import model_file
from codas_gpu.model.model import Model
from codas_gpu.model.snapshot import Snapshot
from codas_gpu.runtime.atomic import remove_drafts


def prepared(arguments: Namespace, results: Results) -> tuple[Stream, Checkpoints]:
    """The inputs, and the model with its place in them. Every refusal comes before any change."""
    path, given = arguments.model, given_parameters(arguments)
    snapshot, progress = _loaded(arguments)
    from_python = snapshot.clock.rows - progress.seen if snapshot else 0
    if from_python:
        progress.seen, progress.whole = progress.seen + from_python, False
    saved = snapshot and (progress.record(), snapshot.parameters)
    snapshot = snapshot and continued(snapshot, given, path)
    parameters = snapshot.parameters if snapshot else Parameters(**given)
    if not isinstance(parameters.half_life, int | None) and arguments.time is None:
        raise InputError(
            "a --half-life that is a duration needs the rows' times, in --time COLUMN."
        )
    if results.from_pipe:
        if snapshot:
            say(f"{path} holds {pipe_position(progress.piped)}; those that arrive follow them.")
        warm_up(parameters, snapshot and snapshot.state.centres.shape[1], arguments.backend)

    stored = [Stored.of(each) for each in input_files(arguments.inputs)] if path else None
    stream = open_stream(arguments, snapshot)
    matches = [Match() for _ in stream.tables]
    if stored and progress.files:
        with results.meter.timing("comparing"):
            matches = match(stream, stored, progress.files)

    # Only a run that hands out nothing before its end may look at all of its input first.
    may_be_whole = results.labels == "final" and not arguments.events
    progress.whole = may_be_whole and (progress.whole if snapshot else not arguments.resume)
    inputs = hashlib.sha256(repr(stored).encode()).hexdigest()[:32]
    if snapshot and snapshot.tuning and _starts_over(snapshot, progress, matches, inputs):
        say(f"The inputs are not as they were when the run was stopped, so {path} starts over.")
        parameters = replace(
            snapshot.tuning.given, max_micro_clusters=parameters.max_micro_clusters
        )
        snapshot, progress, matches = None, Progress(whole=True), [Match() for _ in matches]
    recorder = Recorder(stream, progress, stored, matches, arguments.if_changed)
    recorder.announce()

    spools = None
    if path and results.waits_for_the_end:
        spools = Spools(path, progress, results.columns.names or ())
        spools.open(list(recorder.files.values()), str(results.output))
    if snapshot is None:
        model = empty_model(parameters, stream, arguments.backend, results.meter, progress.whole)
        progress.whole_inputs = inputs if progress.whole else ""
    else:
        model = Model(snapshot, arguments.backend)
        if from_python and snapshot.progress is not None:
            _check_rows_from_python(model, from_python, stream, recorder, arguments)
        if not progress.whole:
            model.end_whole()
    progress.open_outputs = cut_back(results.open_outputs, progress.open_outputs)
    return stream, Checkpoints(model, path, recorder, spools, saved)


def _loaded(arguments: Namespace) -> tuple[Snapshot | None, Progress]:
    path = arguments.model
    if arguments.resume:  # a killed run may have left half of a file
        outputs = path, arguments.output, arguments.json, arguments.plot, arguments.report
        for output in filter(None, outputs):
            remove_drafts(output)
    if path is None or not os.path.exists(path):
        return None, Progress()
    if not arguments.resume:
        raise InputError(f"{path} exists. Give --resume to continue it, or choose another file.")
    snapshot = model_file.load(path)
    progress = Progress.of(snapshot, path)
    if progress.unlabelled:
        warn(
            f"the last run was killed before it completed its output, so the labels of the last "
            f"{progress.unlabelled:,} rows are lost. A .csv or .tsv output would have kept them."
        )
        progress.unlabelled = 0
    return snapshot, progress


def _check_rows_from_python(
    model: Model, count: int, stream: Stream, recorder: Recorder, arguments: Namespace
) -> None:
    news = f"{arguments.model} has learned {count:,} rows in Python since the last run"
    may_refuse = not stream.is_pipe and arguments.if_changed != "learn"
    if may_refuse and are_next(model, model.seen - count, stream.chunks(recorder.starts())):
        raise InputError(
            f"{news}, and the inputs' new rows begin with the same ones. Remove those from the "
            "inputs, or give --if-changed learn to learn them again."
        )
    say(f"{news}. The inputs' new rows follow them.")


def _starts_over(
    snapshot: Snapshot, progress: Progress, matches: Sequence[Match], inputs: str
) -> bool:
    """Whether a stopped run was tuned for other contents, and all that it learned is at hand."""
    is_unreviewed = progress.whole and snapshot.tuning and snapshot.tuning.schedule.whole
    has_all = sum(each.file is not None for each in matches) == len(progress.files)
    return bool(is_unreviewed and has_all and inputs != progress.whole_inputs)
