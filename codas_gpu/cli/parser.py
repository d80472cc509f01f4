"""The commands and their options. Nothing here is slow to import, so that `--help` is quick."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from codas_gpu.core.durations import as_duration
from codas_gpu.core.parameters import BACKENDS, SCALES

DATASETS = ("gaussian", "spiral", "mixed", "blobs", "embeddings")
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
_TABLES = ".csv, .tsv, .parquet or .npy"
_REPORT = "an .html page with the clusters, their history and a map"


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(parser.prog, version("codas-gpu"))
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="codas-gpu", description="Cluster files and live streams into arbitrary shapes."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    adders: list[tuple[str, Callable[[argparse.ArgumentParser], None], str]] = [
        ("cluster", _cluster, "learn the clusters of files or a pipe, and label each row"),
        ("predict", _predict, "label rows with a saved model, without changing it"),
        ("clusters", _clusters, "list a saved model's clusters, with typical rows of each"),
        (
            "recluster",
            _recluster,
            "rebuild a saved model's clusters without the data, or freeze it",
        ),
        ("resolve", _resolve, "bring arrival labels up to date"),
        ("info", _info, "describe a model, or the backends that work here"),
        ("dataset", _dataset, "write a seeded data set"),
        ("bench", _bench, "time the backends, and check that they agree"),
    ]
    for name, add, text in adders:
        add(commands.add_parser(name, help=text, description=f"{text.capitalize()}."))
    return parser


def add_input_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "reading",
        "COLUMNS are names, positions from 1, or ranges such as 2-9, with commas between.",
    ).add_argument
    add("--columns", action="append", default=[], help="the features (default: all numeric ones)")
    add("--exclude", action="append", default=[], metavar="COLUMNS", help="not these")
    add("--truth", metavar="COLUMN", help="true classes, to measure the labels against")
    add("--time", metavar="COLUMN", help="each row's time: ISO 8601, or seconds since 1970")
    add("--keep-features", action="store_true", help="write the features to the output too")
    add("--skip-invalid", action="store_true", help="label faulty rows -1 instead of stopping")
    add("--skip-rows", type=_count, default=0, metavar="N", help="lines above the table")
    add("--header", action=argparse.BooleanOptionalAction, help="whether columns have names")
    add("--delimiter", type=_delimiter, help="a character, tab or space (default: detected)")
    add("--decimal", choices=("point", "comma"), help="the decimal mark (default: detected)")
    add("--encoding", type=_encoding, help="of text input (default: UTF-8)")


def _cluster(parser: argparse.ArgumentParser) -> None:
    _add_inputs(parser)
    add = parser.add_argument_group(
        "parameters", "None is needed: what is left out is tuned."
    ).add_argument
    add("--radius", type=float, metavar="R", help="of a micro-cluster")
    _add_joining(add)
    add("--alpha", type=float, metavar="A", help="below 1, each radius adapts (default: 1)")
    add(
        "--half-life",
        type=_count_or_duration,
        metavar="SPAN",
        help="forget: halve the counts every so many samples, or with --time every 12h, 7d, ...",
    )
    add(
        "--scale",
        choices=SCALES,
        help="rows to length 1, columns to deviation 1, or neither (default: without --radius, "
        "standard for columns in very different units)",
    )
    add("--max-micro-clusters", type=_count, metavar="N", help="stop beyond N (default: 1000000)")
    _add_backend(add)
    add_input_options(parser)
    add_result = _add_results(parser)
    add_result(
        "--labels",
        choices=("final", "arrival"),
        help="each row's cluster at the end, or as it arrived (default: final; arrival for a pipe)",
    )
    add_result("--score", action="store_true", help="add how usual each row was as it arrived")
    add_result(
        "--events", metavar="FILE", help="the clusters' births, merges, splits and deaths, as JSONL"
    )
    add_result("--report", metavar="FILE", help=_REPORT)
    add = parser.add_argument_group("the model").add_argument
    add("--model", metavar="FILE", help="save the model and its checkpoints here")
    add("--resume", action="store_true", help="continue that model, if it exists")
    add(
        "--if-changed",
        choices=("refuse", "skip", "learn"),
        default="refuse",
        help="for a file whose learned rows have changed: stop (the default), skip as many rows as "
        "were learned, or learn all of it as new",
    )
    add("--checkpoint-every", type=_count, metavar="N", help="save it every N samples")


def _predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    _add_inputs(parser)
    _add_backend(parser.add_argument)
    add_input_options(parser)
    add = _add_results(parser)
    add("--score", action="store_true", help="add minus the distance to the nearest core, in radii")
    add("--assign-all", action="store_true", help="give every row its nearest cluster, never -1")
    parser.set_defaults(events=None, report=None)


def _clusters(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL")
    add("inputs", metavar="INPUT", nargs="*", help="files that it learned, to show their rows")
    add("--text", metavar="COLUMN", help="the column to show (default: the one with most letters)")
    add("-o", "--output", metavar="FILE", help=".csv, .tsv or .parquet (default: standard output)")
    add("--report", metavar="FILE", help=_REPORT)
    add_input_options(parser)


def _recluster(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    _add_joining(parser.add_argument)
    parser.add_argument(
        "--freeze", action="store_true", help="end tuning, and drop the rows that are kept for it"
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="a new file (default: change MODEL)")
    _add_backend(parser.add_argument)


def _resolve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("labels", metavar="LABELS", help="an output of `cluster`, or -")
    parser.add_argument(
        "-o", "--output", metavar="FILE", default="-", help=f"{_TABLES} (default: standard output)"
    )


def _info(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", nargs="?")


def _dataset(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", choices=DATASETS)
    add("file", metavar="FILE", help=f"{_TABLES}, or - for standard output")
    add("--samples", type=_count, metavar="N", help="the number of rows")
    add("--features", type=_count, metavar="D", help="of the spiral (default: 2) or blobs (128)")
    add("--blobs", type=_count, metavar="K", help="the number of blobs (default: 100)")
    add("--seed", type=int, default=0, help="(default: 0)")
    add("--truth", action="store_true", help="add a last column, `class`, with -1 for noise")


def _bench(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="INPUT", nargs="?", help="your own file (default: a generated stream)")
    add(
        "--generate",
        choices=("embeddings", "blobs"),
        help="default: embeddings, or blobs if --features or --micro-clusters is given",
    )
    add("--samples", type=_count, metavar="N", help="default: 200000; of a file, the first N")
    add("--features", type=_count, metavar="D", help="default: 384, or 128 for blobs")
    add("--micro-clusters", type=_count, metavar="K", help="topics or blobs (default: 1000)")
    add("--radius", type=float, metavar="R", help="of a micro-cluster")
    _add_joining(add)
    add("--backends", nargs="+", choices=("cpu", "cuda"), help="default: all that work")
    add("--repeats", type=_count, default=5, metavar="N", help="default: 5")
    add("--json", metavar="FILE", help="the results, as JSON")
    add("--plot", metavar="FILE", help="a chart of them")
    add_input_options(parser)


def _add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="+",
        help="CSV, TSV, JSON Lines, Parquet (or a folder), Feather, ORC, .npy, or - for a pipe",
    )


def _add_joining(add: Callable[..., object]) -> None:
    add("--min-samples", type=_count, metavar="M", help="the count that makes a micro-cluster core")
    add("--link", type=float, metavar="L", help="cores join within L radii")


def _add_backend(add: Callable[..., object]) -> None:
    add("--backend", choices=BACKENDS, default="auto", help="all give the same result")


def _add_results(parser: argparse.ArgumentParser) -> Callable[..., object]:
    add = parser.add_argument_group("results").add_argument
    add("-o", "--output", metavar="FILE", help=f"the labels: {_TABLES} (default: standard output)")
    add("--plot", metavar="FILE", help="a picture: .png, .svg or .pdf")
    add("--json", metavar="FILE", help="the summary, as JSON")
    add("-q", "--quiet", action="store_true", help="show no progress and no summary")
    return add


def _count(text: str) -> int:
    """A whole number above 0, which may be written as 10_000 or 1e4."""
    with suppress(ValueError):
        value = int(text) if text.isdecimal() else float(text)
        if value >= 1 and value % 1 == 0:
            return int(value)
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")


def _count_or_duration(text: str) -> int | timedelta | None:
    try:
        return as_duration(text, "it") if text[-1:].isalpha() else _count(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _delimiter(text: str) -> str:
    text = _DELIMITERS.get(text, text)
    if len(text) != 1 or not text.isascii() or text.isalnum() or text in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not tab, space or a punctuation mark")
    return text


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a known encoding") from None
    return text
