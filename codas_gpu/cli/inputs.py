"""From the options to the stream of rows."""

from argparse import Namespace

from codas_gpu.cli.tables import Features, InputError, Options, Stream
from codas_gpu.model.snapshot import Snapshot


def read_options(arguments: Namespace) -> Options:
    if arguments.keep_features and str(getattr(arguments, "output", "")).lower().endswith(".npy"):
        raise InputError(
            "--keep-features needs a table as the output; a .npy has the labels alone."
        )
    options = Options(**{name: getattr(arguments, name) for name in Options._fields})
    return options._replace(decimal={"point": ".", "comma": ","}.get(arguments.decimal))


def open_stream(arguments: Namespace, snapshot: Snapshot | None) -> Stream:
    """The inputs, with the features of the model if there is one."""
    like = snapshot and Features(
        snapshot.state.centres.shape[1], snapshot.feature_names, f"the model {arguments.model}"
    )
    return Stream(arguments.inputs, read_options(arguments), like)
