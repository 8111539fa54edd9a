"""For each row of a pattern, the column-wise maximum of the rows of x that it names, or else zero.

As in PyG, rows that tie for a maximum share its gradient.
"""

import numpy as np
import torch
from torch import Tensor

from core.engine.kernels import MATRIX, aligned, helper, kernel
from core.engine.products import Array
from core.engine.sparse import Pattern

_PATTERN = "int32[::1], int32[::1]"


def maxima(pattern: Pattern, x: Array) -> Array:
    if len(x) != pattern.shape[1]:
        raise RuntimeError("a maximum takes one row for each node")
    if isinstance(x, Tensor):
        bags = pattern.columns, pattern.starts
        return torch.embedding_bag(x.contiguous(), *bags, False, 2, False, None, True)[0]
    return _maxima(pattern.starts.numpy(), pattern.columns.numpy(), x)


def maxima_gradient(pattern: Pattern, x: Array, out: Array, gradient: Array) -> Array:
    if not isinstance(x, Tensor):
        return _gradient(pattern.starts.numpy(), pattern.columns.numpy(), x, out, gradient)
    winners = out.index_select(0, pattern.rows).eq_(x.index_select(0, pattern.columns))
    (transposed, order), count = pattern.transposed, len(winners)
    entries = torch.arange(count, dtype=torch.int32, device=x.device)
    shares = gradient / Pattern(pattern.starts, entries, count).product(None, winners)
    winners.mul_(shares.index_select(0, pattern.rows))
    return Pattern(transposed.starts, order.int(), count).product(None, winners)


@helper
def _named(starts: np.ndarray, columns: np.ndarray, row: int) -> np.ndarray:
    """Unsigned, since loops that may wrap a negative index around do not vectorize."""
    return columns[starts[row] : starts[row + 1]].view(np.uint32)


@kernel(f"({_PATTERN}, {MATRIX})")
def _maxima(starts: np.ndarray, columns: np.ndarray, x: np.ndarray) -> np.ndarray:
    out = aligned(len(starts) - 1, x.shape[1])
    for row in range(len(out)):
        peak, named = out[row], _named(starts, columns, row)
        peak[:] = -np.inf if len(named) else 0
        for node in named:
            for k in range(len(peak)):
                value = x[node, k]
                peak[k] = value if (value > peak[k]) | np.isnan(value) else peak[k]
    return out


@kernel(f"({_PATTERN}, {MATRIX}, {MATRIX}, {MATRIX})")
def _gradient(
    starts: np.ndarray, columns: np.ndarray, x: np.ndarray, out: np.ndarray, gradient: np.ndarray
) -> np.ndarray:
    of_x, share = np.zeros_like(x), np.empty(x.shape[1], np.float32)
    for row in range(len(out)):
        named = _named(starts, columns, row)
        share[:] = 0
        for node in named:
            for k in range(len(share)):
                share[k] += np.float32(x[node, k] == out[row, k])
        for k in range(len(share)):
            share[k] = gradient[row, k] / share[k]
        for node in named:
            for k in range(len(share)):
                of_x[node, k] += share[k] * np.float32(x[node, k] == out[row, k])
    return of_x
