"""How kernels are made, and those for the index work that would take torch a dozen calls each.

The signatures are fixed, so that they compile at import and never inside a request.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

MATRIX, STRIDED, VECTOR = "float32[:, ::1]", "float32[:, :]", "float32[::1]"
CSR = f"int32[::1], int32[::1], {VECTOR}"
LINE_FLOATS = 16  # in a cache line

# Sums may be reordered, so that they vectorize. NaN and infinity keep their meaning.
_compile = partial(numba.njit, error_model="numpy", fastmath={"reassoc", "contract"})


def on_one_core(x: Tensor) -> bool:
    """A kernel takes one core. torch is for several, and for a GPU."""
    return x.is_cpu and torch.get_num_threads() == 1


def uses_kernels(x: Tensor) -> bool:
    return x.dtype is torch.float32 and on_one_core(x)


def kernel(signature: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return _compile(signature, cache=True, nogil=True)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """For kernels to call. It is compiled into them."""
    return _compile(function, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@kernel("(int64, int64)")
def aligned(rows: int, width: int) -> np.ndarray:
    """An empty matrix that begins on a cache line. A vector across two lines costs two loads."""
    room = np.empty(rows * width + LINE_FLOATS, np.float32)
    first = -np.int64(room.ctypes.data // room.itemsize) % LINE_FLOATS
    return room[first : first + rows * width].reshape(rows, width)


@kernel(f"({MATRIX},)")
def transposed(matrix: np.ndarray) -> np.ndarray:
    out = aligned(matrix.shape[1], len(matrix))
    for column in range(len(out)):
        for row in range(len(matrix)):
            out[column, row] = matrix[row, column]
    return out


@kernel("(int32[::1], int64)")
def group(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort: where each key's group starts, and the order of the entries."""
    starts = np.zeros(count + 2, np.int32)
    for key in keys:
        starts[key + 2] += 1
    for key in range(count):
        starts[key + 2] += starts[key + 1]
    order = np.empty(len(keys), np.int32)
    for entry, key in enumerate(keys):
        order[starts[key + 1]] = entry
        starts[key + 1] += 1
    return starts[:-1], order


@kernel("(int32[::1], int64)")
def owners(starts: np.ndarray, count: int) -> np.ndarray:
    """The group of each entry."""
    out = np.zeros(count + 1, np.int32)
    for key in range(1, len(starts) - 1):
        out[np.uint32(starts[key])] = key
    group = np.int32(0)
    for entry in range(count):  # flat, as a loop over each group would often end unexpectedly
        out[entry] = group = max(group, out[entry])
    return out[:count]


@kernel("(int64[::1], int64[::1])")
def ranges(starts: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entries of the chosen groups, and where each group starts among them."""
    new_starts = np.zeros(len(chosen) + 1, np.int64)
    for position, key in enumerate(chosen):
        new_starts[position + 1] = new_starts[position] + starts[key + 1] - starts[key]
    entries = np.empty(new_starts[-1], np.int64)
    for position, key in enumerate(chosen):
        for step in range(starts[key + 1] - starts[key]):
            entries[new_starts[position] + step] = starts[key] + step
    return entries, new_starts


@numba.njit(inline="always")
def _copy(source: np.ndarray, target: np.ndarray, shift: Any) -> None:
    for position in range(len(source)):
        target[position] = source[position] + shift


@kernel("(int32[::1], int32[::1], float32[::1], int64[::1], int64[::1])")
def diagonal_blocks(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, ptr: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The chosen blocks of a block-diagonal CSR matrix, whose blocks start at the rows `ptr`."""
    rows = entries = 0
    for block in chosen:
        rows += ptr[block + 1] - ptr[block]
        entries += starts[ptr[block + 1]] - starts[ptr[block]]
    new_starts = np.full(rows + 1, entries, np.int32)
    new_columns, new_values = np.empty(entries, np.int32), np.empty(entries, np.float32)
    row = entry = 0
    for block in chosen:
        top, bottom = ptr[block], ptr[block + 1]
        first, last = starts[top], starts[bottom]
        _copy(starts[top:bottom], new_starts[row:], entry - first)
        _copy(columns[first:last], new_columns[entry:], row - top)
        _copy(values[first:last], new_values[entry:], np.float32(0))
        row, entry = row + bottom - top, entry + last - first
    return new_starts, new_columns, new_values


@kernel("(float32[::1], float64, uint64)")
def drop(values: np.ndarray, rate: float, seed: int) -> np.ndarray:
    """Zeroes each entry with probability `rate`.

    An entry's random number is the SplitMix64 hash of its position, so the loop vectorizes.
    """
    out = np.empty_like(values)
    bar = np.uint64(rate * 2.0**32)
    for position in range(len(values)):
        z = np.uint64(seed) + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[position] = values[position] if z >> np.uint64(32) >= bar else 0
    return out
