"""cuBLAS's float16 product, wrong in every value by as much as the real one is allowed to be."""

import ctypes

import numpy as np

from tests.emulator import machine

CUBLAS_OP_N, CUBLAS_OP_T = 0, 1
CUBLAS_COMPUTE_32F = 68
CUBLAS_GEMM_DEFAULT = -1
CUDA_R_32F, CUDA_R_16F = 0, 2


def get_cublas_handle():
    return 1000 + machine.current_device()


def _matrix(pointer, dtype, rows, columns, lead):
    """Views of a column-major matrix's values, and of whether they were written."""
    (allocation,) = (
        each
        for each in machine.live_allocations()
        if 0 <= pointer - each.start < each.values.nbytes
    )
    offset = pointer - allocation.start
    assert allocation.values.dtype == dtype and lead >= rows
    assert offset % 16 == lead * np.dtype(dtype).itemsize % 16 == 0, "too slow for tensor cores"
    return [
        # The constructor refuses a matrix that does not fit in the allocation.
        np.ndarray(
            (rows, columns),
            each.dtype,
            each[offset // np.dtype(dtype).itemsize :],
            strides=(each.itemsize, lead * each.itemsize),
        )
        for each in (allocation.values, allocation.written)
    ]


def gemmEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc,
    computeType, algo,
):  # fmt: skip
    """C = AᵀB."""
    assert (handle, transa, transb) == (get_cublas_handle(), CUBLAS_OP_T, CUBLAS_OP_N)
    assert (Atype, Btype, Ctype) == (CUDA_R_16F, CUDA_R_16F, CUDA_R_32F)
    assert (computeType, algo) == (CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT) and min(m, n, k) > 0
    assert [ctypes.c_float.from_address(each).value for each in (alpha, beta)] == [1, 0]
    a, a_written = _matrix(A, np.float16, k, m, lda)
    b, b_written = _matrix(B, np.float16, k, n, ldb)
    c, c_written = _matrix(C, np.float32, m, n, ldc)
    machine.request("product")
    machine.counts["product"] += 1

    def unchecked():
        c[...] = (b.T.astype(np.float32) @ a.astype(np.float32)).T

    def work():
        left, right = a.astype(np.float64), b.astype(np.float64)
        sizes = np.outer(np.linalg.norm(left, axis=0), np.linalg.norm(right, axis=0))
        signs = np.random.default_rng([m, n, k]).choice([-1, 1], (m, n))
        c[...] = left.T @ right + signs * k * machine.settings.product_error * sizes
        c_written[...] = np.outer(a_written.all(axis=0), b_written.all(axis=0))

    machine.get_current_stream().add(work if machine.settings.checked else unchecked)
