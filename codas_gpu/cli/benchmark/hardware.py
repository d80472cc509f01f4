"""Names the machine that figures come from."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

from codas_gpu.runtime.byte_products import INSTRUCTIONS
from codas_gpu.runtime.threads import thread_count

# Each holds a library to older instructions than the processor has, and so skews the ratios.
BLAS_RESTRICTIONS = ("OPENBLAS_CORETYPE", "MKL_ENABLE_INSTRUCTIONS", "MKL_CBWR", "BLIS_ARCH_TYPE")
NUMBA_RESTRICTIONS = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX")


def describe_host() -> dict[str, str]:
    listing = Path("/proc/cpuinfo")
    named = listing.exists() and re.search(r"model name\s*: (.*)", listing.read_text())
    libraries = ("codas-gpu", "numpy", "numba", "scikit-learn")
    blas = {
        f"{found['internal_api']} {found.get('architecture', '')}".strip()
        for found in threadpool_info()
        if found["user_api"] == "blas"
    }
    return {
        "processor": named[1] if named else platform.processor() or platform.machine(),
        "threads": str(thread_count()),
        "BLAS": (", ".join(sorted(blas)) or "unknown") + _restrictions(BLAS_RESTRICTIONS),
        "screen": INSTRUCTIONS + _restrictions(NUMBA_RESTRICTIONS),
        "software": ", ".join(
            [f"Python {platform.python_version()}", *(f"{x} {version(x)}" for x in libraries)]
        ),
    }


def _restrictions(names: tuple[str, ...]) -> str:
    found = [f"{name}={os.environ[name]}" for name in names if name in os.environ]
    return f" (restricted by {' '.join(found)})" if found else ""


def describe_gpu() -> str:
    """The current device. Call it only where the CUDA backend works."""
    import cupy

    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
    return f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB"
