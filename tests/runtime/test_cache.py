"""The cache of compiled code is never stale, and never in the way."""

import ast
import os
import subprocess
import sys

import pytest

from codas_gpu.runtime.cache import sources_read_by
from tests.documents import ROOT

COMPILING = {"kernel", "brief_kernel", "inline", "routine"}
PROGRAM = """
import numpy as np
from codas_gpu.core.ranges import all_within
print(all_within(np.ones(3), 2.0), len(all_within.stats.cache_hits))
"""


def run(cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True)


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_an_empty_file_in_the_cache_is_replaced(suffix, tmp_path):
    assert run(tmp_path) == "True 0\n"
    (path,) = tmp_path.rglob(f"*{suffix}")
    path.write_bytes(b"")
    assert (run(tmp_path), run(tmp_path)) == ("True 0\n", "True 1\n")


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert run(tmp_path / "file") == "True 0\n"


def test_the_key_covers_every_file_that_compiled_code_takes_a_name_from():
    checked = 0
    for path in ROOT.glob("codas_gpu/**/*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        used = {
            node.id
            for function in ast.walk(tree)
            if isinstance(function, ast.FunctionDef)
            and COMPILING & set(map(ast.unparse, function.decorator_list))
            for statement in function.body
            for node in ast.walk(statement)
            if isinstance(node, ast.Name)
        }
        for line in tree.body:
            if isinstance(line, ast.ImportFrom) and line.module.startswith("codas_gpu"):
                source = ROOT.joinpath(*line.module.split("."))
                source = source / "__init__.py" if source.is_dir() else source.with_suffix(".py")
                if used & {name.asname or name.name for name in line.names}:
                    assert source in sources_read_by(module), path
                    checked += 1
    assert checked > 20
