"""Softmax within groups, on one CPU core. Values are [heads, entries]; `groups` is [entries]."""

import numpy as np

from core.engine.kernels import MATRIX, kernel

_GROUPS = "int32[::1], int64"


def softmax_by(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """In place. NumPy's exponential vectorizes, and Numba's does not."""
    _subtract_peaks(values, groups, count)
    _divide_by_sums(np.exp(values, out=values), groups, count)
    return values


@kernel(f"({MATRIX}, {_GROUPS})")
def _subtract_peaks(values: np.ndarray, groups: np.ndarray, count: int) -> None:
    for head in range(len(values)):
        own, peak = values[head], np.full(count, -np.inf, np.float32)
        for entry, group in enumerate(groups.view(np.uint32)):
            peak[group] = max(peak[group], own[entry])
        for entry, group in enumerate(groups.view(np.uint32)):
            own[entry] -= peak[group]


@kernel(f"({MATRIX}, {_GROUPS})")
def _divide_by_sums(values: np.ndarray, groups: np.ndarray, count: int) -> None:
    for head in range(len(values)):
        own, total = values[head], np.zeros(count, np.float32)
        for entry, group in enumerate(groups.view(np.uint32)):
            total[group] += own[entry]
        for entry, group in enumerate(groups.view(np.uint32)):
            own[entry] /= total[group]


@kernel(f"({MATRIX}, {MATRIX}, {_GROUPS})")
def through_softmax(
    gradient: np.ndarray, out: np.ndarray, groups: np.ndarray, count: int
) -> np.ndarray:
    of_values = np.empty_like(out)
    for head in range(len(out)):
        own, pulls, mean = out[head], gradient[head], np.zeros(count, np.float32)
        for entry, group in enumerate(groups.view(np.uint32)):
            mean[group] += own[entry] * pulls[entry]
        for entry, group in enumerate(groups.view(np.uint32)):
            of_values[head, entry] = own[entry] * (pulls[entry] - mean[group])
    return of_values
