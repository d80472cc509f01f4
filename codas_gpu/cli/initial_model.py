"""The model that `cluster` starts from: a saved one, or an empty one."""

from argparse import Namespace
from dataclasses import fields, replace
from typing import Any

from codas_gpu.cli.console import Meter
from codas_gpu.cli.summary import as_option
from codas_gpu.cli.tables import InputError, Stream
from codas_gpu.core.parameters import ChangedParameterError, Parameters
from codas_gpu.model.model import Model
from codas_gpu.model.snapshot import Snapshot
from codas_gpu.model.tuning.sampling import Sampler


def given_parameters(arguments: Namespace) -> dict[str, Any]:
    """The parameters that were given as options, checked."""
    values = {field.name: getattr(arguments, field.name) for field in fields(Parameters)}
    given = {name: value for name, value in values.items() if value is not None}
    parameters = Parameters(**given)
    return {name: getattr(parameters, name) for name in given}


def continued(snapshot: Snapshot, given: dict[str, Any], path: str) -> Snapshot:
    """A saved model. An option may repeat what it was first given, or a value that is now fixed."""
    fixed = vars(snapshot.tuning.given) if snapshot.tuning else _in_force(snapshot)
    others = {name: value for name, value in given.items() if value != fixed.get(name)}
    if "max_micro_clusters" in given:
        others["max_micro_clusters"] = given["max_micro_clusters"]
    try:
        parameters = snapshot.parameters.continued(replace(snapshot.parameters, **others))
    except ChangedParameterError as error:
        name, has = error.name, fixed[error.name]
        has = f"no {as_option(name)}" if has is None else as_option(name, has)
        can_recluster = name in ("link", "min_samples")
        raise InputError(
            f"{path} has {has}, not {as_option(name, error.new).split()[1]}. Leave the option "
            f"out, or {'run `codas-gpu recluster`' if can_recluster else 'start a new model'}."
        ) from None
    return snapshot._replace(parameters=parameters)


def _in_force(snapshot: Snapshot) -> dict[str, Any]:
    return snapshot.rules._asdict() | {"scale": snapshot.scaling.kind or "none"}


def empty_model(
    parameters: Parameters, stream: Stream, backend: str, meter: Meter, whole: bool
) -> Model:
    """For a stream, or for the inputs as a `whole`, which may take a pass over them."""
    n_features = stream.features.width
    if whole:
        sampler = Sampler(n_features)
        if parameters.needs_sample:
            with meter.timing("calibrating"):
                for chunk in stream.chunks():
                    sampler.add(chunk.samples)
                    meter.advance(chunk.size, chunk.share)
                model = Model.for_whole(parameters, sampler.sample(), backend)
        else:
            model = Model.for_whole(parameters, sampler.sample(), backend)
    else:
        model = Model.for_stream(parameters, n_features, backend)
    model.feature_names = stream.features.names
    return model
