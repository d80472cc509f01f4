"""Which of an input's columns are the features, by the options and by what the columns hold."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codas_gpu.cli.tables.cells import as_lists, is_numeric, is_vectors, loose_numbers, matrix
from codas_gpu.cli.tables.source import InputError, Options, Source
from codas_gpu.cli.tables.spelling import kind_of
from codas_gpu.model.columns import Kind, folded, judge_numbers, listed, vector_width
from codas_gpu.model.input import MOST_FEATURES

_SPAN = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


class Features(NamedTuple):
    """The features that a model, or the first input of a stream, has."""

    width: int
    names: tuple[str, ...] | None
    owner: str  # for messages


class Choice:
    """The role of each of one input's columns, which are known by their positions."""

    def __init__(self, source: Source, head: pa.Table, options: Options, like: Features | None):
        self._name, self.names = source.name, _distinct(source.schema.names)
        self._exact = {name: at for at, name in enumerate(self.names)}
        self._folded = {folded(name): at for name, at in reversed(self._exact.items())}
        barred = dict.fromkeys(self._find(options.exclude, "--exclude"), "excluded")
        self.truth = self._find_one(options.truth, "--truth")
        self.time = self._find_one(options.time, "--time")
        roles = {self.truth: "the truth", self.time: "the time"}
        barred |= {at: why for at, why in roles.items() if at is not None}
        values = _numbers(source, head)
        self.kinds, widths = _kinds(source, head, values, skipped=barred)
        self.judged: list[int] = []  # the columns of numbers whose values decided their roles
        self.is_guessed = False
        wanted = like.names if like and source.named else None
        if options.columns:
            chosen = [at for at in self._find(options.columns, "--columns") if at not in barred]
            matches = [at for at in map(self._named, wanted or ()) if at is not None]
            chosen = matches if set(matches) == set(chosen) else chosen
        elif like and wanted:
            chosen = self._matching(like, barred)
        else:
            chosen, self.is_guessed = self._guess(source, values, like), True
        self.features = {at: widths.get(at, 0) for at in chosen}  # as `Source.blocks` takes them
        self.width = sum(width or 1 for width in self.features.values())
        self.left_out = {
            at: barred.get(at) or self._why_left_out(at)
            for at in range(len(self.names))
            if at not in self.features
        }
        if len(head):
            self._check_width(like)

    def _named(self, name: str) -> int | None:
        return self._exact.get(name, self._folded.get(folded(name)))

    def _find(self, words: Sequence[str], option: str) -> list[int]:
        """The columns given by names, positions from 1 and ranges, with commas between them."""
        found: list[int] = []
        for word in words if self.names else ():
            for part in [word] if self._named(word) is not None else word.split(","):
                span = _SPAN.fullmatch(part.strip())
                if (at := self._named(part)) is not None:
                    found.append(at)
                elif span and 1 <= int(span[1]) <= int(span[2] or span[1]) <= len(self.names):
                    found.extend(range(int(span[1]) - 1, int(span[2] or span[1])))
                else:
                    raise InputError(
                        f"{self._name} has no column {part!r}, which {option} names. Its "
                        f"columns, counted from 1, are: {listed(self.names)}."
                    )
        return list(dict.fromkeys(found))

    def _find_one(self, word: str | None, option: str) -> int | None:
        found = self._find([] if word is None else [word], option)
        if len(found) > 1:
            raise InputError(f"{option} takes one column, not {word!r}.")
        return found[0] if found else None

    def _matching(self, like: Features, barred: dict[int, str]) -> list[int]:
        found: dict[int, None] = {}
        for name in like.names if like.names and self.names else ():
            at = self._named(name)
            if at is None or at in found:
                raise InputError(
                    f"{self._name} has no column {name!r}, which is a feature of {like.owner}. "
                    f"Its columns are: {listed(self.names)}."
                )
            if at in barred:
                raise InputError(f"{name!r} is a feature of {like.owner}, and cannot be left out.")
            found[at] = None
        return list(found)

    def _guess(self, source: Source, values: np.ndarray, like: Features | None) -> list[int]:
        """The column of vectors if there is one, and otherwise the columns of measured numbers."""
        vectors = [at for at, kind in self.kinds.items() if kind is Kind.VECTORS]
        if len(vectors) > 1:
            raise InputError(
                f"{self._name} has several columns of lists: "
                f"{listed([self.names[at] for at in vectors])}. Choose with --columns."
            )
        numeric = [at for at, kind in self.kinds.items() if kind is Kind.NUMBERS]
        if vectors or (like and like.width == len(numeric) and not source.named):
            return vectors or numeric
        self.judged, names = numeric, source.schema.names
        verdicts = judge_numbers([names[at] for at in numeric], values[:, numeric])
        self.kinds |= dict(zip(numeric, verdicts, strict=True))
        if Kind.DOUBTFUL in verdicts:
            at = numeric[verdicts.index(Kind.DOUBTFUL)]
            raise self.doubt(
                at, "looks like an identifier or a date, and would decide the clusters"
            )
        return [at for at in numeric if self.kinds[at] is Kind.NUMBERS]

    def doubt(self, at: int, why: str) -> InputError:
        return InputError(
            f"{self._name}, column {self.names[at]!r} {why}. Leave it out with --exclude, or "
            "name it with the other features in --columns."
        )

    def _why_left_out(self, at: int) -> str:
        kind = self.kinds[at]
        return "not chosen" if kind in (Kind.NUMBERS, Kind.VECTORS) else kind.value

    def _check_width(self, like: Features | None) -> None:
        if not self.width:
            columns = listed([f"{self.names[at]} ({why})" for at, why in self.left_out.items()])
            raise InputError(f"{self._name} has no numeric column to use. It has: {columns}.")
        has = f"{self._name} has {self.width:,} features"
        if self.width > MOST_FEATURES:
            raise InputError(f"{has}; the limit is {MOST_FEATURES:,}.")
        if like and self.width != like.width:
            raise InputError(
                f"{has} ({listed([self.names[at] for at in self.features])}), but {like.owner} "
                f"has {like.width:,}. Choose with --columns or --exclude."
            )


def _distinct(written: list[str]) -> list[str]:
    """The names, with one made up for each that is empty or repeated."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for at, name in enumerate(written):
        name = base = name or f"column {at + 1}"
        while name in names:
            repeats[base] += 1
            name = f"{base} ({repeats[base] + 1})"
        names[name] = None
    return list(names)


def _numbers(source: Source, head: pa.Table) -> np.ndarray:
    """All cells as numbers, with either decimal mark, and NaN for the rest."""
    if source.is_text and len(head):
        return loose_numbers(head.columns)
    values = np.full(head.shape, np.nan)
    if numeric := [at for at, type in enumerate(head.schema.types) if is_numeric(type)]:
        values[:, numeric] = matrix(head.column, dict.fromkeys(numeric, 0))
    return values


def _kinds(
    source: Source, head: pa.Table, values: np.ndarray, skipped: dict[int, str]
) -> tuple[dict[int, Kind], dict[int, int]]:
    """What each column holds, and the length of the vectors in those that have them."""
    kinds, widths, is_plain = {}, {}, np.isfinite(values).all(axis=0)
    index = (source.schema.pandas_metadata or {}).get("index_columns", [])
    for at, field in enumerate(source.schema):
        if at in skipped:
            continue
        if is_numeric(field.type) or (source.is_text and len(head) and is_plain[at]):
            kinds[at] = Kind.IDS if field.name in index else Kind.NUMBERS
        elif field.type in _TEXT_TYPES:
            kind = kind_of(head[at].to_pylist())
            kinds[at] = kind if source.is_text or kind is Kind.VECTORS else Kind.TEXT
        else:
            kinds[at] = Kind.VECTORS if is_vectors(field.type) else Kind.OTHER
        if kinds[at] is Kind.VECTORS:
            widths[at] = vector_width(
                pc.list_value_length(as_lists(head[at])).fill_null(0).to_numpy()
            )
            kinds[at] = Kind.VECTORS if widths[at] or not len(head) else Kind.OTHER
    return kinds, widths
