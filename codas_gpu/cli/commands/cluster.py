"""`codas-gpu cluster`."""

from argparse import Namespace
from contextlib import nullcontext

from codas_gpu.cli.checkpoints.progress import LearnedFile
from codas_gpu.cli.checkpoints.spool import Spools
from codas_gpu.cli.commands.predict import label
from codas_gpu.cli.learning import Learning
from codas_gpu.cli.preparation import prepared
from codas_gpu.cli.results import Results
from codas_gpu.cli.stopping import OneStep
from codas_gpu.cli.tables import InputError, Stream
from codas_gpu.cli.tables.lines import is_pipe
from codas_gpu.runtime.writer_lock import only_writer


def run(arguments: Namespace) -> int:
    path = arguments.model
    if path is None and (arguments.resume or arguments.checkpoint_every):
        raise InputError("--resume and --checkpoint-every need --model FILE.")
    if path is not None and is_pipe(path):
        raise InputError(f"--model needs a file, and {path} is not one.")
    results = Results(arguments, _kind_of_labels(arguments))
    with only_writer(path) if path else nullcontext():
        _cluster(arguments, results)
    results.conclude()
    return 0


def _kind_of_labels(arguments: Namespace) -> str:
    from_pipe = any(map(is_pipe, arguments.inputs))
    if arguments.labels == "final" and from_pipe:
        raise InputError(
            "final labels take a second pass, which a pipe does not allow. Save the rows to a "
            "file, or bring arrival labels up to date with `codas-gpu resolve`."
        )
    if arguments.labels == "final" and arguments.score:
        raise InputError(
            "--score gives scores at arrival, which go with arrival labels. For scores under the "
            "finished model, run `codas-gpu predict --score`."
        )
    return str(arguments.labels or ("arrival" if from_pipe or arguments.score else "final"))


def _cluster(arguments: Namespace, results: Results) -> None:
    stream, checkpoints = prepared(arguments, results)
    model, recorder, spools = checkpoints.model, checkpoints.recorder, checkpoints.spools
    progress = recorder.progress
    with results.writing(model, stream, recorder):
        Learning(stream, checkpoints, results, arguments.checkpoint_every).run()
        files = recorder.files
        with OneStep():
            recorder.end_input()
            if progress.whole:
                model.finish(diagnose=False)
            results.write_events(progress)
            progress.interrupted, progress.whole, progress.whole_inputs = False, False, ""
            checkpoints.save()
        model.diagnose()
        if results.labels == "final":
            label(model, stream, results)
        elif spools:
            _write_spooled(stream, files, spools, results)
    checkpoints.conclude(results.output)


def _write_spooled(
    stream: Stream, files: dict[int, LearnedFile], spools: Spools, results: Results
) -> None:
    waiting = {at: file for at, file in files.items() if file.unwritten}
    if files and not waiting:
        results.keep_existing_output()  # its arrival labels could not be had again
    starts: list[int | None] = [None] * len(stream.tables)
    for at, file in waiting.items():
        starts[at] = file.rows - file.unwritten
    with results.meter.timing("labelling"):
        for chunk in stream.chunks(starts, carry=True):
            file = waiting[chunk.input]
            chunk = chunk.part(0, max(file.rows - chunk.start, 0))  # the file may have grown since
            if chunk.size:
                columns = spools.read(file, chunk.start, chunk.size)
                if chunk.valid is not None:
                    columns = [values[chunk.valid] for values in columns]
                results.add(chunk, columns)
                results.meter.advance(chunk.size, chunk.share, columns[0])
