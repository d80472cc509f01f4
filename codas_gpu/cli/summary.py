"""What a run or a model comes to: as a record for JSON, and as facts for people."""

from typing import Any

from codas_gpu.cli.tables import Stream
from codas_gpu.cli.tables.columns import listed
from codas_gpu.cli.tally import Tally
from codas_gpu.model.model import Model

Record = dict[str, Any]
Facts = list[tuple[str, str]]

_MEASURES = {"ari": "adjusted Rand index", "ami": "AMI"}
_LARGEST = 5


def model_record(model: Model) -> Record:
    micro_clusters, clusters = model.sizes()
    return {
        "clusters": clusters,
        "micro_clusters": micro_clusters,
        "samples_seen": model.seen,
        **model.rules._asdict(),
        "scale": model.parameters.scale,
        "calibrated": model.parameters.radius is None,
    }


def model_facts(record: Record) -> Facts:
    values = [f"--radius {record['radius']:.6g} --min-samples {record['min_samples']}"]
    values.append(f"--link {record['link']:.6g}")
    for name, default in (("alpha", 1.0), ("half_life", None), ("scale", None)):
        if record[name] != default:
            values.append(f"--{name.replace('_', '-')} {record[name]}")
    return [
        ("Clusters", f"{record['clusters']:,}"),
        ("Micro-clusters", f"{record['micro_clusters']:,}, of {record['samples_seen']:,} samples"),
        ("Parameters", " ".join(values) + " (calibrated)" * record["calibrated"]),
    ]


def run_record(model: Model, stream: Stream, tally: Tally) -> Record:
    first = stream.tables[0]
    left_out = {
        table.choice.names[at]: why
        for table in stream.tables
        for at, why in table.choice.left_out.items()
    }
    clusters = [(label, size) for label, size in tally.sizes.most_common() if label >= 0]
    return {
        "inputs": [table.source.name for table in stream.tables],
        "rows": tally.sizes.total() + tally.skipped,
        "invalid_rows": tally.skipped,
        "first_invalid": next(filter(None, (t.first_invalid for t in stream.tables)), None),
        "noise_rows": tally.sizes[-1],
        "cluster_rows": {str(label): size for label, size in clusters},
        "n_features": model.n_features,
        "features": [first.choice.names[at] for at in first.choice.features],
        "left_out": left_out,
        "notes": [note for table in stream.tables for note in table.source.notes],
        **model_record(model),
        "backend": model.learner.name,
        "measures": tally.measures(),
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
        ("Largest", ", ".join(sizes[:_LARGEST])),
        ("Noise", f"{record['noise_rows']:,} ({record['noise_rows'] / max(rows, 1):.1%})"),
        ("Against truth", ", ".join(measures)),
        ("Time", f"{', '.join(seconds)}, on {record['backend']}"),
    ]
    return [(name, value) for name, value in facts if value]
