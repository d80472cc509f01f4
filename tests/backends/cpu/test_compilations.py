"""The kernels under other compilations: for other processors, and with Numba's bounds checks.

Numba reads those settings once, so each runs some tests in a process of its own.
"""

import os
import subprocess
import sys

import pytest
from llvmlite.binding import get_host_cpu_features

AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2"
X86_PATHS = {"AVX-VNNI": f"{AVX2},+avxvnni", "AVX2": AVX2}
KINDS = ("short_screen", "tree")


def run_tests(files, **environment):
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *files]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("path", [*X86_PATHS, "portable"])
def test_other_instructions(path):
    features, here = X86_PATHS.get(path, ""), get_host_cpu_features()
    if not all(here.get(feature[1:]) for feature in features.split(",") if feature):
        pytest.skip(f"this processor lacks {path}")
    run_tests(
        ["tests/backends/cpu/test_byte_products.py"],
        NUMBA_CPU_NAME="generic",
        NUMBA_CPU_FEATURES=features,
        CODAS_EXPECTED_INSTRUCTIONS=path,
    )


def test_bounds_checks():
    """They cover the indexing of arrays. The vector loads of runtime/simd.py are not checked."""
    bounds, searches = "tests/backends/cpu/test_bounds.py", "tests/backends/test_searches.py"
    chosen = [f"{bounds}::test_any_plan_equals_the_reference[sheet-24-a_{kind}]" for kind in KINDS]
    chosen += [f"{searches}::test_neighbours[cpu-sheet-24]"]
    chosen += ["tests/backends/test_equivalence.py::test_straining_stream[cpu-forgetting-2]"]
    run_tests(chosen, NUMBA_BOUNDSCHECK="1")
