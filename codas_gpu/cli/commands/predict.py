"""`codas-gpu predict`."""

from argparse import Namespace

from codas_gpu.cli.inputs import open_stream
from codas_gpu.cli.results import Results
from codas_gpu.cli.tables import Stream
from codas_gpu.model import model_file
from codas_gpu.model.input import Batch
from codas_gpu.model.model import Model


def run(arguments: Namespace) -> int:
    results = Results(arguments, "predicted")
    snapshot = model_file.load(arguments.model)
    model = Model(snapshot, arguments.backend)
    if results.from_pipe:
        model.predict_and_score(model.scaling.undo(snapshot.state.centres[:1]))  # loads the code
    stream = open_stream(arguments, snapshot)
    with results.writing(model, stream):
        label(model, stream, results, arguments.score, arguments.assign_all)
    results.conclude()
    return 0


def label(
    model: Model, stream: Stream, results: Results, scored: bool = False, assign_all: bool = False
) -> None:
    """A pass that gives each row its label under the model as it is."""
    results.meter.sizes = model.sizes()
    with results.meter.timing("labelling"):
        for chunk in stream.chunks(carry=True):
            batch = Batch(chunk.samples)
            with stream.naming(chunk):
                if scored:
                    columns = list(model.predict_and_score(batch, assign_all))
                else:
                    columns = [model.predict(batch, assign_all)]
            results.add(chunk, columns)
            results.meter.advance(chunk.size, chunk.share, columns[0])
