"""The kernels' source, and the layouts of the structs that it declares."""

import re
from functools import cache
from importlib.resources import files

import numpy as np

# Each file uses only those before it. They are joined, as CuPy's cache would miss an `#include`.
FILES = (
    "layout.cu",
    "warp.cu",
    "input.cu",
    "screen.cu",
    "nearest.cu",
    "log.cu",
    "sequential.cu",
    "group.cu",
    "fold.cu",
    "chains.cu",
    "forest.cu",
    "joins.cu",
    "apply_batch.cu",
    "rebuild.cu",
    "neighbours.cu",
)
OPTIONS = ("--std=c++17", "--fmad=false")

_TYPES = {
    "bool": np.bool_,
    "int": np.int32,
    "long long": np.int64,
    "Half": np.float16,
    "float": np.float32,
    "double": np.float64,
    "Status": np.int32,  # a pointer to it is one to an array of its members
}


def read(name: str) -> str:
    return files(__package__).joinpath("kernels", name).read_text(encoding="utf-8")


def program() -> str:
    """All of the source. CuPy writes it out in the locale's encoding, so comments become ASCII."""
    text = "".join(f'#line 1 "{name}"\n{read(name)}' for name in FILES)
    return text.encode("ascii", "replace").decode()


@cache
def layout(struct: str) -> tuple[np.dtype, dict[str, np.dtype]]:
    """A struct of layout.cu as a record type, and what each of its pointers points to."""
    body = read("layout.cu").split(f"struct {struct} {{")[1].split("};")[0]
    members = re.findall(r"^ +(?:const )?(\w[\w ]*?)(\*?) (\w+);", body, re.MULTILINE)
    record = [(name, np.uint64 if star else _TYPES[kind]) for kind, star, name in members]
    targets = {name: np.dtype(_TYPES[kind]) for kind, star, name in members if star}
    return np.dtype(record, align=True), targets
