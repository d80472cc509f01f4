"""The record, saved with a model, of the rows that it has learned.

docs/command-line.md describes its format.
"""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, get_args, get_origin

from codas_gpu.cli.checkpoints import version_1
from codas_gpu.cli.checkpoints.fingerprint import Digests, Fingerprint
from codas_gpu.errors import ModelFileError
from codas_gpu.model.snapshot import Snapshot

SKETCHED_FILES = 100  # only the latest files keep their sketches, which are most of an entry


@dataclass
class LearnedFile:
    """The first rows of a file. They are known by their content, so the file may move or grow."""

    name: str
    rows: int = 0  # invalid ones too
    finished: bool = False  # whether they were all that it had
    # Where its valid rows are in the stream: [position, first valid row, count] for each stretch.
    spans: list[list[int]] = field(default_factory=list)

    digest: str = ""
    times_digest: str = ""
    head: str = ""  # this and the sketches are hashes, as `packed` writes them
    sample_sketch: str = ""
    run_sketch: str = ""
    n_bytes: int = 0  # the file as it was stored, by which it is recognised without parsing
    bytes_digest: str = ""
    unterminated: bool = False  # whether the last of the rows had no line end
    version_1_digests: list[str] = field(default_factory=list)  # in place of all the digests above

    unwritten: int = 0  # the last rows, whose arrival labels wait in a spool
    written: list[int] = field(default_factory=list)  # [row in the output, count], of the last rows

    def update(self, fingerprint: Fingerprint) -> None:
        self.rows, self.version_1_digests = fingerprint.n_rows, []
        self.digest, self.times_digest = fingerprint.digests()
        self.head = packed(fingerprint.head)
        self.sample_sketch = packed(fingerprint.sample_sketch())
        self.run_sketch = packed(fingerprint.run_sketch())

    def has(self, digests: Digests) -> bool:
        """Whether these are its rows. Times are compared only if both were read with --time."""
        times_agree = digests.times == self.times_digest or "" in (digests.times, self.times_digest)
        return digests.rows == self.digest and times_agree

    def add_span(self, position: int, first_sample: int, count: int) -> None:
        last = self.spans[-1] if self.spans else None
        if last and (last[0] + last[2], last[1] + last[2]) == (position, first_sample):
            last[2] += count
        elif count:
            self.spans.append([position, first_sample, count])

    @property
    def last_position(self) -> int:
        return self.spans[-1][0] if self.spans else -1


@dataclass
class OpenOutput:
    """A file that a run adds to as it learns, as it was at the checkpoint."""

    name: str
    n_bytes: int
    tail_digest: str


@dataclass
class Progress:
    files: list[LearnedFile] = field(default_factory=list)
    seen: int = 0  # the model's rows when this was written; any more were learned in Python
    piped: int = 0  # the rows that have come through pipes, invalid ones too
    events: int = 0  # the model's events after the last step; `--events` goes on from there
    interrupted: bool = False  # whether the last run had more to learn
    whole: bool = False  # whether that run was to end as `fit` does
    whole_inputs: str = ""  # and if so, a digest of the files that it was tuned for
    open_outputs: list[OpenOutput] = field(default_factory=list)
    unlabelled: int = 0  # piped rows whose labels are in an output that is not yet complete
    output_digest: str = ""  # of the output that the files' `written` refers to

    @classmethod
    def of(cls, snapshot: Snapshot, path: str) -> "Progress":
        """The record in a model file. A model that only Python has taught has an empty one."""
        record = snapshot.progress or {}
        try:
            if "stage" in record:
                record = version_1.migrated(record, snapshot.clock.rows)
            progress = _checked(cls, record)
            for file in progress.files:
                unpacked(file.head + file.sample_sketch + file.run_sketch)
                shapes = all(len(span) == 3 for span in file.spans) and len(file.written) in (0, 2)
                if not shapes or file.unwritten > file.rows:
                    raise ValueError
        except (KeyError, TypeError, ValueError):
            raise ModelFileError(f"{path} is a damaged model: invalid record of progress") from None
        return progress

    def record(self) -> dict[str, Any]:
        """As JSON can hold it, without the values that are empty."""
        for file in sorted(self.files, key=lambda file: file.last_position)[:-SKETCHED_FILES]:
            file.sample_sketch = file.run_sketch = ""
        needed = ("name", "n_bytes", "tail_digest")
        return asdict(self, dict_factory=lambda items: {k: v for k, v in items if v or k in needed})


def packed(hashes: list[int]) -> str:
    """64-bit hashes as 16 hexadecimal digits each."""
    return "".join(f"{each:016x}" for each in hashes)


def unpacked(text: str) -> list[int]:
    return [int(text[at : at + 16], 16) for at in range(0, len(text), 16)]


def _checked(kind: Any, value: Any) -> Any:
    """A value from JSON as the `kind`: one of the classes above, a list or a plain type."""
    if get_origin(kind) is list and type(value) is list:
        return [_checked(get_args(kind)[0], item) for item in value]
    if type(value) is dict:
        kinds = {each.name: each.type for each in fields(kind)}
        return kind(**{name: _checked(kinds[name], item) for name, item in value.items()})
    if type(value) is not kind or (kind is int and value < 0):
        raise TypeError
    return value
