"""A normalized adjacency matrix on one CPU core. `Aggregation` describes the arguments."""

import numpy as np

from core.engine.kernels import CSR, VECTOR, kernel


@kernel(f"(int64[:, :], {VECTOR}, int64, boolean, float32)")
def weighted_rows(
    index: np.ndarray, weight: np.ndarray, size: int, one_loop: bool, own_weight: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """CSR, [target, source]. An empty `weight` means ones. A node's own entry comes last."""
    has_own = one_loop or own_weight != 0
    starts = np.zeros(size + 1, np.int32)
    for edge in range(index.shape[1]):
        starts[np.uint64(index[1, edge] + 1)] += 1
    for node in range(size):
        starts[node + 1] += starts[node] + has_own
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for node in range(size if has_own else 0):
        columns[starts[node + 1] - 1], values[starts[node + 1] - 1] = node, own_weight or 1
    free = starts.astype(np.uint32)
    for edge in range(index.shape[1]):
        source, target = np.uint32(index[0, edge]), np.uint32(index[1, edge])
        value = weight[edge] if len(weight) else np.float32(1)
        if one_loop and source == target:
            values[starts[target + 1] - 1], value = value, np.float32(0)
        columns[free[target]], values[free[target]] = source, value
        free[target] += 1
    return starts, columns, values


@kernel(f"({CSR}, int32[::1], boolean)")
def normalize(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, rows: np.ndarray, symmetric: bool
) -> None:
    """In place: by the roots of both ends' degrees, or else by the entries of the row."""
    sources, targets = columns.view(np.uint32), rows.view(np.uint32)
    scale = np.zeros(len(starts) - 1, np.float32)
    for entry, target in enumerate(targets):
        scale[target] += values[entry] if symmetric else np.float32(1)
    for node, degree in enumerate(scale):
        scale[node] = 1 / (np.sqrt(degree) if symmetric else degree) if degree > 0 else 0
    for entry, target in enumerate(targets):
        values[entry] *= scale[target] * (scale[sources[entry]] if symmetric else np.float32(1))
