"""Sum and mean pooling on one CPU core. `ptr` says where each graph's rows start."""

import numpy as np

from core.engine.kernels import MATRIX, aligned, helper, kernel

_PTR = "int64[::1]"


@helper
def _rows(ptr: np.ndarray, graph: int) -> range:
    """Unsigned, since loops that may wrap a negative index around do not vectorize."""
    return range(np.uint64(ptr[graph]), np.uint64(ptr[graph + 1]))


@kernel(f"({MATRIX}, {_PTR}, boolean)")
def sums(x: np.ndarray, ptr: np.ndarray, mean: bool) -> np.ndarray:
    if len(x) != ptr[-1]:
        raise RuntimeError("pooling takes one row for each node")
    out = aligned(len(ptr) - 1, x.shape[1])
    for graph in range(len(out)):
        total, size = out[graph], np.float32(ptr[graph + 1] - ptr[graph] if mean else 1)
        total[:] = 0
        for row in _rows(ptr, graph):
            for k in range(len(total)):
                total[k] += x[row, k]
        for k in range(len(total)):
            total[k] /= size
    return out


@kernel(f"({MATRIX}, {_PTR}, boolean)")
def sums_gradient(gradient: np.ndarray, ptr: np.ndarray, mean: bool) -> np.ndarray:
    out = aligned(ptr[-1], gradient.shape[1])
    for graph in range(len(gradient)):
        share = np.float32(1 / (ptr[graph + 1] - ptr[graph]) if mean else 1)
        for row in _rows(ptr, graph):
            for k in range(out.shape[1]):
                out[row, k] = gradient[graph, k] * share
    return out
