"""The screen: sketches of rows and of columns, whose products bound their distances from below."""

import numpy as np

from codas_gpu.backends.cuda import arrays
from codas_gpu.backends.cuda.device import LANES
from codas_gpu.backends.cuda.micro_clusters import MicroClusters
from codas_gpu.backends.cuda.structs import Array, Struct
from codas_gpu.backends.cuda.workspace import Need, Workspace

# β of screen.cu: float16's rounding, and more than is lost with its subnormals.
SKETCH_ERROR = 2.0**-11 + 2.0**-15

# Tensor cores take 16 features at a time, and cuBLAS wants rows that start on 16 bytes.
_FEATURE_STEP = 16
_COLUMN_STEP = 8
_SKETCH_EXTRA_BYTES = 16  # a row's scale, norm, lowest column and runner-up


def product_error(width: int) -> float:
    """ε of screen.cu, for directions of `width` coordinates.

    Products of float16s are exact in float32. Tensor cores truncate as they add them, and measured
    models of the A100 and H100 (arXiv:2512.07004) stay well within width·2⁻²². NVIDIA does not
    promise that, so a test on the card measures it. The rest is for the float32 steps of the bound.
    """
    return (width + 8) * 2.0**-22


def row_bytes(features: int, columns: int) -> int:
    """The memory that the screen needs for each row: its products, and its sketch."""
    products = 4 * _round_up(columns, _COLUMN_STEP)
    return products + 2 * _round_up(features, _FEATURE_STEP) + _SKETCH_EXTRA_BYTES


class Points(Struct):
    """The leading `count` rows of the float64 `values`, or of those that `chosen` lists."""

    def __init__(self, values: Array, count: int, chosen: Array | None = None) -> None:
        super().__init__("Points")
        self.count = count
        self.set(count=count)
        self.own("values", values)
        if chosen is not None:
            self.own("chosen", chosen)


class Screen:
    """Lays out the workspace's `Screen` struct for one job, and fills it."""

    def __init__(
        self, workspace: Workspace, features: int, radius: float, rows: int, columns: int
    ) -> None:
        self._workspace, self._device = workspace, workspace.device
        self.struct, self._features = workspace.screen, features
        width = self._width = _round_up(features, _FEATURE_STEP)
        stride = self._stride = _round_up(columns, _COLUMN_STEP)
        self.struct.set(features=features, radius=radius, width=width, stride=stride)
        self.struct.set(product_error=product_error(width), sketch_error=SKETCH_ERROR)
        self.needs = (  # for the caller to reserve, together with its own
            Need(self.struct, width, "origin"),
            Need(self.struct, rows * width, "row_directions"),
            Need(self.struct, rows, "row_scales row_norms lowest runners_up"),
            Need(self.struct, stride * width, "column_directions"),
            Need(self.struct, stride, "column_scales column_norms"),
            Need(self.struct, rows * stride, "products"),
        )

    def choose_origin(self, near: Points) -> None:
        self._device.launch("choose_origin", self._features, self.struct, near)

    def sketch_rows(self, rows: Points) -> None:
        self._device.launch("sketch_rows", rows.count * LANES, self.struct, rows)

    def sketch_columns(self, columns: Points) -> None:
        self._device.launch("sketch_columns", columns.count * LANES, self.struct, columns)

    def multiply(self, rows: int, first: int, stop: int) -> None:
        """The products of the leading rows with the columns from `first` to `stop`.

        The range is widened to whole steps of columns. Those that hold no sketch give products
        that no kernel reads.
        """
        if first == stop:
            return
        first, stop = first - first % _COLUMN_STEP, _round_up(stop, _COLUMN_STEP)
        struct, width = self.struct, self._width
        self._device.multiply(
            struct["row_directions"][: rows * width].reshape((rows, width)),
            struct["column_directions"][first * width : stop * width].reshape((-1, width)),
            struct["products"][first:],
            self._stride,
        )

    def show_batch(self, model: MicroClusters, samples: Array) -> None:
        """Make the samples the workspace's batch, and screen them against the model's centres.

        Float32 samples are widened into `workspace.widened`, which must have been reserved.
        """
        workspace, rows = self._workspace, len(samples)
        if samples.dtype == np.float32:
            arrays.widen(self._device, samples, workspace.widened["values"])
            samples = workspace.widened["values"]
        workspace.batch.point_at("samples", samples)
        workspace.batch.set(rows=rows)
        points = Points(samples, rows)
        self.choose_origin(points)
        self.sketch_rows(points)
        if model.size:
            self.sketch_columns(Points(model["centres"], model.size))
            self.multiply(rows, 0, model.size)


def _round_up(value: int, step: int) -> int:
    return (value + step - 1) // step * step
