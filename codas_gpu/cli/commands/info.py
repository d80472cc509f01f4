"""`codas-gpu info`."""

from argparse import Namespace

from codas_gpu.cli.checkpoints.progress import Progress
from codas_gpu.cli.console import show
from codas_gpu.cli.summary import Facts, model_facts, model_record, pipe_position
from codas_gpu.cli.tables.columns import listed
from codas_gpu.errors import BackendError
from codas_gpu.model import model_file
from codas_gpu.model.model import Model
from codas_gpu.runtime.threads import thread_count


def run(arguments: Namespace) -> int:
    show(_model(arguments.model) if arguments.model else _backends(), stderr=False)
    return 0


def _backends() -> Facts:
    from codas_gpu.backends.cuda import open_backend

    try:
        open_backend(None)
        cuda = "works"
    except BackendError as error:
        cuda = f"does not work: {error}"
    return [
        ("cpu", f"works, on {thread_count()} thread(s)"),
        ("cuda", cuda),
        ("reference", "works, one sample at a time; it is for checking the others"),
    ]


def _model(path: str) -> Facts:
    snapshot = model_file.load(path)
    model, progress = Model(snapshot, "cpu"), Progress.of(snapshot, path)
    names = f": {listed(snapshot.feature_names)}" if snapshot.feature_names else ""
    files = [
        f"{file.name} ({'' if file.finished else 'the first '}{file.rows:,} rows)"
        for file in progress.files
    ]
    stopped = "taken while learning; --resume goes on from it"
    if not progress.interrupted:
        unwritten = any(file.unwritten for file in progress.files)
        stopped = "taken before the labels were written; --resume writes them" * unwritten
    facts = [
        ("Features", f"{model.n_features:,}{names}"),
        *model_facts(model_record(model)),
        ("Learned", files and listed(files)),
        ("Learned", progress.piped and pipe_position(progress.piped)),
        ("Checkpoint", stopped),
    ]
    return [(name, str(value)) for name, value in facts if value]
