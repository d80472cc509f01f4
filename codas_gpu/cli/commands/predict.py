"""`codas-gpu predict`."""

from argparse import Namespace

from codas_gpu.cli.inputs import open_stream
from codas_gpu.cli.results import Results
from codas_gpu.cli.tables import Stream
from codas_gpu.model import model_file
from codas_gpu.model.model import Model


def run(arguments: Namespace) -> int:
    results = Results(arguments, scored=arguments.score)
    snapshot = model_file.load(arguments.model)
    model = Model(snapshot, arguments.backend)
    stream = open_stream(arguments, snapshot)
    with results.writing(model, stream, "predicted"):
        label(model, stream, results, arguments.score)
    results.conclude()
    return 0


def label(model: Model, stream: Stream, results: Results, scored: bool = False) -> None:
    """A pass that gives each row its label under the model as it is."""
    results.meter.sizes = model.sizes()
    with results.meter.timing("labelling"):
        for chunk in stream.chunks(carry=True):
            samples = chunk.samples
            with stream.naming(chunk):
                labels = model.predict(samples)
            results.add(chunk, labels, model.score(samples) if scored else None)
            results.meter.advance(chunk.size, chunk.share, labels)
