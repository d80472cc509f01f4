"""A snapshot as the header and the named arrays of a model file, and back."""

from dataclasses import asdict
from datetime import timedelta
from typing import Any

import numpy as np

from codas_gpu.core.durations import duration_text
from codas_gpu.core.parameters import Parameters, Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import Membership, State
from codas_gpu.model.clock import Clock
from codas_gpu.model.snapshot import Snapshot, Tuning
from codas_gpu.model.tuning.kept_rows import Kept
from codas_gpu.model.tuning.schedule import Schedule

FORMAT_VERSION = 2

Header = dict[str, Any]
Arrays = dict[str, np.ndarray]

_HISTORY, _KEPT = "history/", "kept/"


def encoded(snapshot: Snapshot) -> tuple[Header, Arrays]:
    state, scaling, tuning = snapshot.state.canonical(), snapshot.scaling, snapshot.tuning
    ids, merges, next_id, settled = state.membership
    header = {
        "parameters": _plain(asdict(snapshot.parameters)),
        "rules": _plain(snapshot.rules._asdict()),
        "scaling": scaling.kind,
        **_plain({"next_id": next_id, "settled": settled}),
        **_plain({"seen": state.seen, "halvings": state.halvings}),
        "clock": _plain(snapshot.clock._asdict()),
        "tuning": tuning
        and {"given": _plain(asdict(tuning.given)), "schedule": _plain(tuning.schedule._asdict())},
        "feature_names": snapshot.feature_names,
        "progress": snapshot.progress,
    }
    arrays = dict(zip(("centres", "counts", "spreads"), state[:3], strict=True))
    arrays |= {"ids": ids, "merges": merges}
    if scaling.mean is not None and scaling.deviation is not None:
        arrays |= {"mean": scaling.mean, "deviation": scaling.deviation}
    arrays |= {_HISTORY + name: array for name, array in sorted(snapshot.history.items())}
    if tuning:
        kept = tuning.kept._replace(rows=_narrowed(tuning.kept.rows))
        arrays |= {_KEPT + name: array for name, array in kept._asdict().items()}
    return header, arrays


def decoded(header: Header, arrays: Arrays) -> Snapshot:
    membership = Membership(arrays["ids"], arrays["merges"], header["next_id"], header["settled"])
    micro_clusters = arrays["centres"], arrays["counts"], arrays["spreads"]
    tuning, names = header["tuning"], header["feature_names"]
    if tuning is not None:
        kept = Kept(**_within(arrays, _KEPT))
        kept = kept._replace(rows=kept.rows.astype(np.float64, casting="safe", copy=False))
        tuning = Tuning(Parameters(**tuning["given"]), Schedule(**tuning["schedule"]), kept)
    rules = Parameters(**{name: header["rules"][name] for name in Rules._fields})
    return Snapshot(
        Parameters(**header["parameters"]),
        Rules(*(getattr(rules, name) for name in Rules._fields)),
        Scaling(header["scaling"], arrays.get("mean"), arrays.get("deviation")),
        State(*micro_clusters, membership, header["seen"], header["halvings"]),
        Clock(**header["clock"]),
        _within(arrays, _HISTORY),
        tuning,
        tuple(names) if isinstance(names, list) else names,
        header["progress"],
    )


def differences(one: Snapshot, other: Snapshot) -> list[str]:
    """The names of the parts in which two models differ by even a bit.

    The parameters as given, the features' names and the command line's progress are not compared.
    """

    def parts(snapshot: Snapshot) -> dict[str, Any]:
        header, arrays = encoded(snapshot)
        del header["parameters"], header["progress"], header["feature_names"]
        return header | {name: (a.dtype, a.shape, a.tobytes()) for name, a in arrays.items()}

    ours, theirs = parts(one), parts(other)
    return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """The values as JSON can hold them."""

    def plain(value: Any) -> Any:
        if isinstance(value, timedelta):
            return duration_text(value)
        return value.item() if isinstance(value, np.generic) else value

    return {name: plain(value) for name, value in values.items()}


def _narrowed(rows: np.ndarray) -> np.ndarray:
    """The rows as float32 if that loses nothing, which for embeddings halves the file."""
    with np.errstate(over="ignore", under="ignore"):
        narrow = rows.astype(np.float32)
    return narrow if np.array_equal(narrow, rows) else rows


def _within(arrays: Arrays, folder: str) -> Arrays:
    return {
        name.removeprefix(folder): array
        for name, array in arrays.items()
        if name.startswith(folder)
    }
