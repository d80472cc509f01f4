"""Runs the CUDA backend on the CPU: the shipped kernels and the shipped host code, both checked.

kernels.py compiles the `.cu` files with g++, scheduler.cpp runs each CUDA thread as a fiber, and
checker.cpp watches every access. cupy.py stands in for CuPy. It says nothing about speed.
"""

import os
import shutil
import sys
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

from codas_gpu.backends.cuda.batch_sizing import Limits
from tests.emulator import cupy, machine

# Batches so small that a short stream meets every edge that a long one meets on a card.
SMALL = Limits(
    first_walk=12,
    longest_walk=64,
    least_rows=40,
    most_rows=150,
    least_room=6,
    most_room=48,
    most_rounds=6,
    long_fold=10,
    paying_rows=3,
    joins_per_row=0,
    least_values=0,
    page_bytes=2**15,
)

_devices = {True: {}, False: {}}  # by whether they are checked, and apart from any real ones


def require(condition, reason):
    """Skip for the lack of a tool, except in CI, which must have it."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@contextmanager
def emulated(limits=SMALL, checked=True):
    """A context in which `backend="cuda"` runs in the emulator. It gives the stand-in for CuPy.

    Unless `checked`, it only computes, which is several times as quick and enough for counting.
    """
    require(sys.platform == "linux" and shutil.which("g++"), "the emulator needs Linux and g++")
    require(find_spec("cupy"), "the CUDA backend needs CuPy to import")
    from codas_gpu.backends.cuda import arrays, batch_sizing, device

    with pytest.MonkeyPatch.context() as patch:
        for module in (arrays, device):
            patch.setattr(module, "cupy", cupy)
        patch.setattr(device, "_devices", _devices[checked])
        patch.setattr(machine.settings, "checked", checked)
        patch.setitem(sys.modules, "cupy", cupy)
        patch.setattr(batch_sizing, "LIMITS", limits)
        machine.counts.clear()  # they seed the order of the threads
        yield cupy
