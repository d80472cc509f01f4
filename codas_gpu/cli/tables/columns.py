"""Which of an input's columns are the features."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from codas_gpu.cli.tables.source import InputError, Kind, Options, Source
from codas_gpu.model.input import MOST_FEATURES

# Numbers that name a row rather than measure it. Each would swamp the distances.
_IDENTIFIER = re.compile(
    r"(?i:id|.*[ _.-]id|index|#|unnamed: 0|__index_level_\d+__|(input_)*cluster)|.*[a-z]I[dD]"
)
_DATE = re.compile(r"(.*[ _.-])?(date|datetime|timestamp)", re.I)  # as a count of days or seconds
_SPAN = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")


class Features(NamedTuple):
    """The features that a model, or the first input of a stream, has."""

    width: int
    names: tuple[str, ...] | None
    owner: str  # for messages


class Choice(NamedTuple):
    """Positions in one input."""

    names: list[str]  # of all its columns, each different
    features: list[int]
    truth: int | None
    left_out: dict[int, str]  # all other columns, and why
    guessed: bool  # the features were chosen by the look of the first rows


def choose(source: Source, options: Options, like: Features | None) -> Choice:
    columns = _Columns(source)
    truth = None
    if options.truth is not None:
        truth, *more = columns.find([options.truth], "--truth")
        if more:
            raise InputError(f"--truth takes one column, not {options.truth!r}.")
    barred = dict.fromkeys(columns.find(options.exclude, "--exclude"), "excluded")
    if truth is not None:
        barred[truth] = "the truth"
    guessed = False
    if options.columns:
        features = [at for at in columns.find(options.columns, "--columns") if at not in barred]
        if like and like.names and source.named:
            matches = [columns.named(name) for name in like.names]
            if set(matches) == set(features):
                features = [at for at in matches if at is not None]
    elif like and like.names and source.named:
        features = columns.matching(like, barred)
    else:
        features, guessed = columns.numeric(barred), not source.typed
    columns.check_count(features, like)
    others = sorted(set(range(len(source.columns))).difference(features))
    left_out = {at: barred.get(at) or columns.why_left_out(at) for at in others}
    return Choice(columns.names, features, truth, left_out, guessed)


def folded(name: str) -> str:
    """What two spellings of one column's name share."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def listed(names: Sequence[str], most: int = 12) -> str:
    if len(names) > most:
        names = [*names[: most - 2], f"... {len(names) - most + 1:,} more ...", names[-1]]
    return ", ".join(names)


class _Columns:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.names: list[str] = []
        self._exact: dict[str, int] = {}
        self._folded: dict[str, int] = {}
        repeats: Counter[str] = Counter()
        for at, column in enumerate(source.columns):
            name = base = column.name or f"column {at + 1}"
            while name in self._exact:
                repeats[base] += 1
                name = f"{base} ({repeats[base] + 1})"
            self.names.append(name)
            self._exact[name] = at
            self._folded.setdefault(folded(name), at)

    def named(self, name: str) -> int | None:
        return self._exact.get(name, self._folded.get(folded(name)))

    def find(self, words: Sequence[str], option: str) -> list[int]:
        """The columns given by names, positions from 1 and ranges, with commas between them."""
        found: list[int] = []
        for word in words:
            for part in [word] if self.named(word) is not None else word.split(","):
                span = _SPAN.fullmatch(part.strip())
                if (at := self.named(part)) is not None:
                    found.append(at)
                elif span and 1 <= int(span[1]) <= int(span[2] or span[1]) <= len(self.names):
                    found.extend(range(int(span[1]) - 1, int(span[2] or span[1])))
                else:
                    raise InputError(
                        f"{self._source.name} has no column {part!r}, which {option} names. Its "
                        f"columns, counted from 1, are: {listed(self.names)}."
                    )
        return list(dict.fromkeys(found))

    def matching(self, like: Features, barred: dict[int, str]) -> list[int]:
        found: dict[int, None] = {}
        for name in like.names or ():
            at = self.named(name)
            if at is None or at in found:
                raise InputError(
                    f"{self._source.name} has no column {name!r}, which is a feature of "
                    f"{like.owner}. Its columns are: {listed(self.names)}."
                )
            if at in barred:
                raise InputError(f"{name!r} is a feature of {like.owner}, and cannot be left out.")
            found[at] = None
        return list(found)

    def numeric(self, barred: dict[int, str]) -> list[int]:
        """One column of lists if there is one, and otherwise the columns of numbers."""
        kinds = {at: self._kind(at) for at in range(len(self.names)) if at not in barred}
        lists = [at for at, kind in kinds.items() if kind is Kind.LISTS]
        if len(lists) > 1:
            raise InputError(
                f"{self._source.name} has several columns of lists: "
                f"{listed([self.names[at] for at in lists])}. Choose with --columns."
            )
        return lists or [at for at, kind in kinds.items() if kind is Kind.NUMBERS]

    def check_count(self, features: list[int], like: Features | None) -> None:
        name = self._source.name
        count = sum(self._source.columns[at].width for at in features)
        if not count:
            kinds = [f"{text} ({self._kind(at).value})" for at, text in enumerate(self.names)]
            raise InputError(f"{name} has no numeric column to use. It has: {listed(kinds)}.")
        if count > MOST_FEATURES:
            raise InputError(f"{name} has {count:,} features; the limit is {MOST_FEATURES:,}.")
        if like and count != like.width:
            raise InputError(
                f"{name} has {count:,} features ({listed([self.names[at] for at in features])}), "
                f"but {like.owner} has {like.width:,}. Choose with --columns or --exclude."
            )

    def why_left_out(self, at: int) -> str:
        kind = self._kind(at)
        return "not chosen" if kind in (Kind.NUMBERS, Kind.LISTS) else kind.value

    def _kind(self, at: int) -> Kind:
        name, kind = self._source.columns[at][:2]
        # pandas and R leave the name above the rows' numbers empty.
        if kind is Kind.NUMBERS and (_IDENTIFIER.fullmatch(name) or (at == 0 and not name)):
            return Kind.INDEX
        return Kind.DATE if kind is Kind.NUMBERS and _DATE.fullmatch(name) else kind
