"""Exact CODAS stream clustering into arbitrary shapes, on CPU and CUDA."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from codas_gpu.errors import BackendError, CapacityError, ModelFileError, ParameterWarning

if TYPE_CHECKING:
    from codas_gpu.estimator import CODAS
    from codas_gpu.model.calibration import calibrate
    from codas_gpu.plotting import plot
    from codas_gpu.plotting.page import report

__all__ = [
    "CODAS",
    "BackendError",
    "CapacityError",
    "ModelFileError",
    "ParameterWarning",
    "calibrate",
    "plot",
    "report",
]

# scikit-learn, Numba and matplotlib take seconds to import, which `--help` must not pay.
_LAZY = {
    "CODAS": "estimator",
    "calibrate": "model.calibration",
    "plot": "plotting",
    "report": "plotting.page",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
