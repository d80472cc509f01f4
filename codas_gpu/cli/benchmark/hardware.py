"""Names the machine that figures come from."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

from codas_gpu.runtime.threads import thread_count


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
        "BLAS": ", ".join(sorted(blas)) or "unknown",
        "software": ", ".join(
            [f"Python {platform.python_version()}", *(f"{x} {version(x)}" for x in libraries)]
        ),
    }


def describe_gpu() -> str:
    """The current device. Call it only where the CUDA backend works."""
    import cupy

    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
    return f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB"
