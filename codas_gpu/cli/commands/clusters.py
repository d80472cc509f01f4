"""`codas-gpu clusters`."""

import sys
from argparse import Namespace
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from codas_gpu.cli import exemplars
from codas_gpu.cli.checkpoints.matching import Stored, match
from codas_gpu.cli.checkpoints.progress import LearnedFile, Progress
from codas_gpu.cli.console import say, show_table
from codas_gpu.cli.exemplars import Finder, Row
from codas_gpu.cli.inputs import open_stream
from codas_gpu.cli.paths import check_outputs, check_report
from codas_gpu.cli.tables import InputError, Stream, input_files
from codas_gpu.cli.tables.cells import as_text
from codas_gpu.cli.tables.writers import TEXT_SUFFIXES, open_table, suffix
from codas_gpu.model import model_file
from codas_gpu.model.model import Model
from codas_gpu.model.tuning.sampling import Sampler

_SHOWN = 20  # clusters, on a terminal
_SHOWN_EXEMPLARS, _SHOWN_CHARACTERS = 3, 200
_NEAR_RADII = 2  # an exemplar is at most this far from a core centre, unless that has drifted


def run(arguments: Namespace) -> int:
    output = arguments.output
    if output is None and not (sys.stdout.isatty() or arguments.report):
        output = "-"
    inputs = [arguments.model, *input_files(arguments.inputs)]
    check_outputs(inputs, {"--output": output, "--report": arguments.report})
    check_report(arguments.report)
    if output and suffix(output) == ".npy":
        raise InputError(f"{output}: the clusters are a table, for a .csv, .tsv or .parquet file.")
    snapshot = model_file.load(arguments.model)
    model = Model(snapshot, "cpu")
    table, texts, sampler = model.clusters(), {}, Sampler(model.n_features)
    if arguments.inputs:
        arguments.skip_invalid = True  # the comparison with the model's record checks the rows
        stream = open_stream(arguments, snapshot)
        column = exemplars.text_column(stream, arguments.text)
        progress = Progress.of(snapshot, arguments.model)
        rows = _exemplar_rows(model, table, stream, progress, sampler, arguments.model)
        texts = exemplars.texts(rows, column)
        places = {position: row.place for position, row in rows.items()}
        table = _with_column(table, "exemplar_rows", places)
        table = _with_column(table, "exemplar_texts", texts) if texts else table
    if output:
        _write(table, output)
    elif not arguments.report:
        _show(table)
    if arguments.report:
        from codas_gpu.plotting.page import report

        X = sampler.sample().rows if sampler.n_rows else None
        report(model, arguments.report, X, texts=texts)
    return 0


def _exemplar_rows(
    model: Model, table: pa.Table, stream: Stream, progress: Progress, sampler: Sampler, path: str
) -> dict[int, Row]:
    """Inputs that are not on record are taken for the rows that came by pipe or from Python."""
    positions, clusters = exemplars.positions_and_clusters(table)
    unrecorded = _unrecorded_spans(progress.files, model.seen)
    others, finders, unknown = Finder(stream, unrecorded, positions), {}, []
    for at, each in enumerate(match(stream, [Stored()] * len(stream.tables), progress.files)):
        name = stream.tables[at].source.name
        if each.changed:
            raise InputError(f"{name} has changed since {path} learned it.")
        finders[at] = Finder(stream, each.file.spans, positions) if each.file else others
        unknown += [name] * (each.file is None and not stream.tables[at].is_empty)
    refusal = f"{', '.join(unknown)} is not what {path} learned"
    if unknown and not unrecorded:
        raise InputError(f"{refusal}; `codas-gpu info` lists the files.")
    for chunk in exemplars.searched(stream, finders):
        sampler.add(chunk.samples)
    if unknown and others.n_samples != (count := sum(span[2] for span in unrecorded)):
        raise InputError(
            f"{refusal}: it has {others.n_samples:,} valid rows, and the model has {count:,} from "
            "pipes or from Python. Give all of those, in their order."
        )
    if others.rows:
        found = np.isin(positions, list(others.rows))
        features = np.array([others.rows[each].features for each in positions[found].tolist()])
        labels, scores = model.predict_and_score(features, assign_all=True)
        if np.mean((labels == clusters[found]) & (scores > -_NEAR_RADII)) <= 0.5:
            raise InputError(f"{refusal}: its rows are other ones, or in another order.")
    return exemplars.found_rows(finders.values())


def _unrecorded_spans(files: Sequence[LearnedFile], n_rows: int) -> list[list[int]]:
    """The stretches of the stream that came from no file, as the spans of one input."""
    gaps, position, total = [], 0, 0
    for start, _, count in [*sorted(span for file in files for span in file.spans), [n_rows, 0, 0]]:
        if start > position:
            gaps.append([position, total, start - position])
            total += start - position
        position = start + count
    return gaps


def _with_column(table: pa.Table, name: str, by_position: dict[int, str]) -> pa.Table:
    """With a list for each cluster, which has a null for an exemplar that no input holds."""
    lists = [list(map(by_position.get, each)) for each in table["exemplars"].to_pylist()]
    before_center = table.schema.get_field_index("center")
    return table.add_column(before_center, name, pa.array(lists, pa.list_(pa.string())))


def _write(table: pa.Table, path: str) -> None:
    if suffix(path) in TEXT_SUFFIXES:
        table = table.set_column(table.num_columns - 1, "center", as_text(table["center"]))
    with open_table(path, table.schema, np.dtype([])) as write:
        if table.num_rows:
            write(table.columns, [])


def _show(table: pa.Table) -> None:
    names = ["cluster", "size", "micro_clusters", "first_seen", "last_seen"]
    lines = []
    for cluster in table.slice(0, _SHOWN).to_pylist():
        choices = (cluster.get(name) or [] for name in ("exemplar_texts", "exemplar_rows"))
        known = next(filter(None, ([each for each in choice if each] for choice in choices)), None)
        examples = known or [", ".join(map(str, cluster["exemplars"]))]
        cells = [str(cluster[name]).removesuffix("+00:00").partition(".")[0] for name in names]
        lines.append([*cells, [each[:_SHOWN_CHARACTERS] for each in examples[:_SHOWN_EXEMPLARS]]])
    show_table([*names, "exemplars"], lines)
    if table.num_rows > _SHOWN:
        say(f"These are the largest {_SHOWN} of {table.num_rows:,}; --output FILE writes them all.")
