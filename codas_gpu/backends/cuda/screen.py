"""Puts a batch on the screen: sketches its samples and the centres, and multiplies them."""

import numpy as np

from codas_gpu.backends.cuda import arrays
from codas_gpu.backends.cuda.device import LANES, Array, Device
from codas_gpu.backends.cuda.micro_clusters import MicroClusters
from codas_gpu.backends.cuda.structs import Struct

# β of screen.cu: float16's rounding, and more than is lost with its subnormals.
SKETCH_ERROR = 2.0**-11 + 2.0**-15

# Tensor cores take 16 features at a time, and cuBLAS wants rows that start on 16 bytes.
_FEATURE_STEP = 16
_COLUMN_STEP = 8


def product_error(width: int) -> float:
    """ε of screen.cu, for directions of `width` coordinates.

    Products of float16s are exact in float32. Tensor cores truncate as they add them, and measured
    models of the A100 and H100 (arXiv:2512.07004) stay well within width·2⁻²². NVIDIA does not
    promise that, so a test on the card measures it. The rest is for the float32 steps of the bound.
    """
    return (width + 8) * 2.0**-22


class Screen(Struct):
    """The `Screen` of layout.cu, and the `Batch` that is on it."""

    def __init__(self, device: Device, model: MicroClusters) -> None:
        super().__init__(device, "Screen")
        self.batch = Struct(device, "Batch")
        self.model = model
        self._widened = Struct(device, "Batch")  # owns the float64 copy of float32 samples
        self._width = self._stride = 0

    def release(self) -> None:
        super().release()
        self.batch.release()
        self._widened.release()

    def show(self, samples: Array, room: int = 0) -> None:
        """Screen the samples against the model, with `room` columns left for founders."""
        rows, size = len(samples), self.model.size
        self._lay_out(rows, size + room)
        if samples.dtype == np.float32:
            self._widened.reserve(samples.size, "samples")
            arrays.widen(self._device, samples, self._widened["samples"])
            samples = self._widened["samples"]
        self.batch.set(samples=samples, rows=rows, room=room)
        self.launch("choose_origin", self.model.features)
        self.launch("sketch_samples", rows * LANES)
        self.launch("sketch_centres", size * LANES)
        self.multiply(rows, 0, size)

    def launch(self, name: str, threads: int, *more: Array) -> None:
        """Run a kernel that takes the model, the batch and the screen."""
        self._device.launch(name, threads, self.model.value, self.batch.value, self.value, *more)

    def multiply(self, rows: int, first: int, stop: int) -> None:
        """The products of the leading rows with the columns from `first` to `stop`.

        It takes in whole steps of columns. Those that hold no sketch give products that no kernel
        reads.
        """
        if first == stop:
            return
        first, stop = first - first % _COLUMN_STEP, _round_up(stop, _COLUMN_STEP)
        width = self._width
        self._device.multiply(
            self["row_directions"][: rows * width].reshape((rows, width)),
            self["column_directions"][first * width : stop * width].reshape((stop - first, width)),
            self["products"][first:],
            self._stride,
        )

    def _lay_out(self, rows: int, columns: int) -> None:
        width = self._width = _round_up(self.model.features, _FEATURE_STEP)
        stride = self._stride = _round_up(columns, _COLUMN_STEP)
        self.set(width=width, stride=stride)
        self.set(product_error=product_error(width), sketch_error=SKETCH_ERROR)
        self.reserve(width, "origin")
        self.reserve(rows * width, "row_directions")
        self.reserve(rows, "row_units", "row_norms", "lowest", "runners_up")
        self.reserve(stride * width, "column_directions")
        self.reserve(stride, "column_units", "column_norms")
        self.reserve(rows * stride, "products")


def _round_up(value: int, step: int) -> int:
    return (value + step - 1) // step * step
