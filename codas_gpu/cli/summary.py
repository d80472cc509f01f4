"""What a run or a model comes to: as a record for JSON, and as facts for people."""

from datetime import timedelta
from typing import Any

from codas_gpu.cli.label_counts import LabelCounts
from codas_gpu.cli.tables import Stream
from codas_gpu.cli.tables.columns import listed
from codas_gpu.core.durations import duration_text
from codas_gpu.core.parameters import Rules
from codas_gpu.model.model import Model
from codas_gpu.model.tuning.schedule import FIRST_REVIEW

Record = dict[str, Any]
Facts = list[tuple[str, str]]

_MEASURES = {"ari": "adjusted Rand index", "ami": "AMI"}
_CLUSTERS_LISTED = 5
_TUNABLE = ("radius", "min_samples", "link")
_AUTOMATIC_SCALING = (
    "the columns are in very different units, so they were standardised; --scale none prevents it"
)


def as_option(name: str, value: Any = None) -> str:
    """A parameter as the command line spells it."""
    option = "--" + name.replace("_", "-")
    if isinstance(value, timedelta):
        value = duration_text(value)
    return option if value is None else f"{option} {value}"


def pipe_position(piped: int) -> str:
    """Where the sender of a pipe is to go on from."""
    return f"{piped:,} rows from pipes"


def model_record(model: Model) -> Record:
    """A value that tuning has yet to choose is None."""
    micro_clusters, clusters = model.sizes()
    tuner, rules = model.settle().tuner, model.rules._asdict()
    given = tuner.given if tuner else model.parameters
    tuned = [name for name in _TUNABLE if getattr(given, name) is None]
    if tuner and not tuner.schedule.reviewed_row:
        has_radius = tuner.schedule.whole  # from a sample of the whole input
        rules |= {name: None for name in tuned if not (name == "radius" and has_radius)}
    if isinstance(rules["half_life"], timedelta):
        rules["half_life"] = duration_text(rules["half_life"])
    return {
        "clusters": clusters,
        "micro_clusters": micro_clusters,
        "samples_seen": model.seen,
        **rules,
        "scale": model.scaling.kind,
        "calibrated": model.parameters.radius is None,
        "tuned": tuned + ["scale"] * bool(model.scaling.kind and given.scale is None),
        "tuning": tuner is not None,
    }


def model_facts(record: Record) -> Facts:
    values = []
    for name in (*Rules._fields, "scale"):
        value = record[name]
        if value is not None and (name, value) != ("alpha", 1):
            values.append(as_option(name, f"{value:.6g}" if isinstance(value, float) else value))
    facts = [
        ("Clusters", f"{record['clusters']:,}"),
        ("Micro-clusters", f"{record['micro_clusters']:,}, of {record['samples_seen']:,} samples"),
        ("Parameters", " ".join(values)),
        ("Tuning", _tuning(record)),
        ("Scaling", _AUTOMATIC_SCALING * ("scale" in record["tuned"])),
    ]
    return [(name, value) for name, value in facts if value]


def _tuning(record: Record) -> str:
    names = [name for name in record["tuned"] if name != "scale"]
    if waiting := [as_option(name) for name in names if record[name] is None]:
        is_young = record["samples_seen"] < FIRST_REVIEW
        when = f"after {FIRST_REVIEW} samples" if is_young else "at the end of the input"
        return f"will choose {', '.join(waiting)} {when}"
    if not record["tuning"]:
        return "has ended" * bool(names)
    chosen = ", ".join(map(as_option, names)) or "the columns' means and deviations"
    return f"chose {chosen}, and goes on as rows are added"


def run_record(model: Model, stream: Stream, counts: LabelCounts) -> Record:
    first = stream.first
    left_out = {
        table.choice.names[at]: why
        for table in stream.tables
        for at, why in table.choice.left_out.items()
    }
    clusters = [(label, size) for label, size in counts.sizes.most_common() if label >= 0]
    return {
        "inputs": [table.source.name for table in stream.tables],
        "rows": counts.sizes.total() + counts.skipped,
        "invalid_rows": counts.skipped,
        "first_invalid": next(filter(None, (t.first_invalid for t in stream.tables)), None),
        "noise_rows": counts.sizes[-1],
        "cluster_rows": {str(label): size for label, size in clusters},
        "n_features": model.n_features,
        "features": [first.choice.names[at] for at in first.choice.features],
        "left_out": left_out,
        "notes": [note for table in stream.tables for note in table.source.notes],
        **model_record(model),
        "backend": model.learner.name,
        "measures": counts.measures(),
    }


def run_facts(record: Record, named: bool) -> Facts:
    rows, invalid = record["rows"], record["invalid_rows"]
    features = ("" if named else "columns ") + listed(record["features"], 12 if named else 6)
    left_out = [f"{name} ({why})" for name, why in record["left_out"].items()]
    sizes = [f"{size:,} in {label}" for label, size in record["cluster_rows"].items()]
    seconds = [f"{name} {time:.2f} s" for name, time in record["seconds"].items()]
    measures = [f"{_MEASURES.get(k, k)} {v:.3f}" for k, v in (record["measures"] or {}).items()]
    facts = [
        ("Rows", f"{rows:,}" + f", of which {invalid:,} invalid and labelled -1" * bool(invalid)),
        ("First invalid", record["first_invalid"]),
        ("Features", f"{record['n_features']:,}: {features}"),
        ("Left out", listed(left_out, 40) or "no column"),
        *(("Note", note) for note in record["notes"]),
        *model_facts(record),
        ("Largest", ", ".join(sizes[:_CLUSTERS_LISTED])),
        ("Noise", f"{record['noise_rows']:,} ({record['noise_rows'] / max(rows, 1):.1%})"),
        ("Against truth", ", ".join(measures)),
        ("Time", f"{', '.join(seconds)}, on {record['backend']}"),
    ]
    return [(name, value) for name, value in facts if value]
