"""Dense and sparse matrix products on one CPU core, with a start value and a ReLU in the same pass.

Each gives maximum(start + left @ right, floor). `start` has every row, one for all, or none.
"""

from typing import Any

import numpy as np

from core.engine.kernels import CSR, MATRIX, STRIDED, VECTOR, aligned, helper, kernel
from core.engine.simd import (
    NARROW,
    WIDE,
    add_scaled,
    at_least,
    double,
    load,
    narrow,
    prefetch,
    store,
    wide,
    zeros,
)

NO_START = np.zeros((0, 1), np.float32)
NO_FLOOR = np.float32(-np.inf)
TILE_ROWS = 6
CACHED_ROWS = 240  # of `left`, which are read again for each strip of `right`
CACHED_BYTES = 2**22  # the rows of a larger `right` are asked for some entries ahead
AHEAD = 24


def in_strips(work: Any) -> Any:
    """Makes a helper (first, last, *args) that calls work(strip, *args) over those columns."""
    work = helper(work)

    def run(first: int, last: int, *args: Any) -> None:
        while last - first >= WIDE:
            work(wide(first, last), *args)
            first += WIDE
        while 2 * NARROW < WIDE and last - first > NARROW:
            work(double(first, last), *args)
            first += 2 * NARROW
        while first < last:
            work(narrow(first, last), *args)
            first += NARROW

    return helper(run)


@helper
def _check(rows: int, inner: int, right: np.ndarray, start: np.ndarray) -> None:
    """Vectors check no bounds."""
    width = right.shape[1]
    if inner != len(right) or (len(start) and (start.shape[1] != width or 1 != len(start) != rows)):
        raise RuntimeError("the shapes of two matrices do not fit a product")
    for matrix in (right, start):
        if matrix.size and width > 1 and matrix.strides[1] != matrix.itemsize:
            raise RuntimeError("a matrix's columns are not next to each other")


@in_strips
def _tiles(
    strip: Any,
    top: int,
    left: np.ndarray,
    right: np.ndarray,
    start: np.ndarray,
    floor: float,
    out: np.ndarray,
) -> None:
    """Sums six rows at a time. At the bottom edge, the last row stands in for those past it."""
    last, step = len(left) - 1, len(start) > 1
    for r0 in range(top, min(top + CACHED_ROWS, len(left)), TILE_ROWS):
        r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
        r4, r5 = min(r0 + 4, last), min(r0 + 5, last)
        a = b = c = d = e = f = load(start, r0 * step, strip) if len(start) else zeros(strip)
        if step:
            b, c, d = load(start, r1, strip), load(start, r2, strip), load(start, r3, strip)
            e, f = load(start, r4, strip), load(start, r5, strip)
        for k in range(len(right)):
            w = load(right, k, strip)
            a = add_scaled(a, left[np.uint64(r0), k], w)
            b = add_scaled(b, left[np.uint64(r1), k], w)
            c = add_scaled(c, left[np.uint64(r2), k], w)
            d = add_scaled(d, left[np.uint64(r3), k], w)
            e = add_scaled(e, left[np.uint64(r4), k], w)
            f = add_scaled(f, left[np.uint64(r5), k], w)
        store(out, r0, strip, at_least(a, floor))
        store(out, r1, strip, at_least(b, floor))
        store(out, r2, strip, at_least(c, floor))
        store(out, r3, strip, at_least(d, floor))
        store(out, r4, strip, at_least(e, floor))
        store(out, r5, strip, at_least(f, floor))


@kernel(f"({STRIDED}, {STRIDED}, {STRIDED}, float32, {MATRIX})")
def _multiply(
    left: np.ndarray, right: np.ndarray, start: np.ndarray, floor: float, out: np.ndarray
) -> None:
    _check(len(left), left.shape[1], right, start)
    for top in range(0, len(left), CACHED_ROWS):
        _tiles(0, right.shape[1], top, left, right, start, floor, out)


@kernel(f"({STRIDED}, {STRIDED}, {STRIDED}, float32)")
def dense_product(
    left: np.ndarray, right: np.ndarray, start: np.ndarray, floor: float
) -> np.ndarray:
    """`left` is read a number at a time, so a transposed view costs nothing."""
    out = aligned(len(left), right.shape[1])
    _multiply(left, right, start, floor, out)
    return out


@kernel(f"({MATRIX}, int64[::1], float32[:, :, ::1], {MATRIX})")
def part_products(
    left: np.ndarray, ptr: np.ndarray, rights: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """The rows of `left` from ptr[i] on are multiplied by rights[i]."""
    out = aligned(len(left), rights.shape[2])
    for part in range(len(rights)):
        rows = slice(ptr[part], ptr[part + 1])
        _multiply(left[rows], rights[part], start[rows], NO_FLOOR, out[rows])
    return out


@in_strips
def _gather(
    strip: Any,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    right: np.ndarray,
    start: np.ndarray,
    floor: float,
    out: np.ndarray,
) -> None:
    step, far = len(start) > 1, right.size * right.itemsize > CACHED_BYTES
    for row in range(len(out)):
        total = load(start, row * step, strip) if len(start) else zeros(strip)
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            if far:
                ahead = min(int(np.int64(entry)) + AHEAD, len(columns) - 1)
                prefetch(right, columns[ahead], strip)
            total = add_scaled(total, values[entry], load(right, columns[entry], strip))
        store(out, row, strip, at_least(total, floor))


@kernel(f"({CSR}, int64, {STRIDED}, {STRIDED}, float32)")
def sparse_product(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    inner: int,
    right: np.ndarray,
    start: np.ndarray,
    floor: float,
) -> np.ndarray:
    """The left side is a CSR matrix with `inner` columns."""
    _check(len(starts) - 1, inner, right, start)
    out = aligned(len(starts) - 1, right.shape[1])
    _gather(0, right.shape[1], starts, columns, values, right, start, floor, out)
    return out


@kernel(f"({MATRIX}, {VECTOR}, float32)")
def shift(x: np.ndarray, start: np.ndarray, floor: float) -> np.ndarray:
    """maximum(start + x, floor), where the product is at hand."""
    out = aligned(len(x), len(start))
    for row in range(len(x)):
        for k in range(len(start)):
            value = start[k] + x[row, k]
            out[row, k] = floor if value < floor else value
    return out


@kernel(f"({MATRIX}, {MATRIX})")
def gate(gradient: np.ndarray, out: np.ndarray) -> None:
    """Zeroes the gradient where a ReLU's output is zero."""
    flat, active = gradient.reshape(-1), out.reshape(-1)
    for k in range(len(flat)):
        flat[k] = np.float32(0) if active[k] <= 0 else flat[k]
