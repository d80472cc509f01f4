"""The model that `cluster` starts from: a saved one, or a blank one calibrated on the input."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from codas_gpu.cli.console import Meter
from codas_gpu.cli.tables import Chunk, InputError, Stream
from codas_gpu.core.parameters import Parameters
from codas_gpu.model.model import Model
from codas_gpu.model.snapshot import Snapshot
from codas_gpu.model.tuning.sampling import Sampler


def given_parameters(arguments: Namespace) -> dict[str, Any]:
    values = {field.name: getattr(arguments, field.name) for field in fields(Parameters)}
    return {name: value for name, value in values.items() if value is not None}


def continued(snapshot: Snapshot, arguments: Namespace) -> Snapshot:
    """A saved model. Of its parameters only the limit can change."""
    given = given_parameters(arguments)
    limit = given.pop("max_micro_clusters", snapshot.parameters.max_micro_clusters)
    for name, value in given.items():
        asked = getattr(snapshot.parameters, name)
        in_force = getattr(snapshot.rules, name, asked)
        if value not in (asked, in_force):
            option = "--" + name.replace("_", "-")
            has = f"no {option}" if in_force is None else f"{option} {in_force}"
            remedy = (
                "run `codas-gpu recluster`" if name in ("link", "min_samples") else "start anew"
            )
            raise InputError(
                f"{arguments.model} has {has}, not {value}. Leave the option out, or {remedy}."
            )
    return snapshot._replace(parameters=replace(snapshot.parameters, max_micro_clusters=limit))


def calibrated(
    parameters: Parameters, stream: Stream, chunks: Iterator[Chunk], meter: Meter
) -> tuple[Snapshot, Iterator[Chunk]]:
    """A blank model, and `chunks` from their start. Files are read once more for it."""
    if stream.is_pipe or not parameters.needs_sample:
        model = Model.for_stream(parameters, stream.features.width, "cpu")
    else:
        sampler = Sampler(stream.features.width)
        with meter.timing("calibrating"):
            for chunk in stream.chunks():
                sampler.add(chunk.samples)
                meter.advance(chunk.size, chunk.share)
            if not sampler.n_rows:
                raise InputError("the input has no valid row to calibrate on.")
            model = Model.for_whole(parameters, sampler.sample(), "cpu")
    return model.snapshot()._replace(feature_names=stream.features.names), chunks
