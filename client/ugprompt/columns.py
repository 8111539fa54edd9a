"""Summaries of node features, column by column, for the source and the target alike."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

QUANTILE_LEVELS = (np.arange(32) + 0.5) / 32


@dataclass(frozen=True)
class Columns:
    """d columns over G groups of items, in float32.

    An item is what the model classifies. Every item weighs the same, whatever its node count, so
    any mix of the groups is a weighted mean of these rows.
    """

    low: np.ndarray  # [d]
    high: np.ndarray  # [d]
    inner: np.ndarray  # [d] share of values strictly between low and high
    nonzero: np.ndarray  # [d] share of values
    counts: np.ndarray  # [G] items
    feature_mean: np.ndarray  # [G, d]
    feature_variance: np.ndarray  # [G, d] of nodes
    item_variance: np.ndarray  # [G, d] of the items' means
    quantiles: np.ndarray  # [G, QUANTILE_LEVELS, graded columns]

    @property
    def shares(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    @property
    def graded(self) -> np.ndarray:
        """[d] Columns that are neither two-valued nor mostly zero; only they have quantiles."""
        return _graded(self.inner, self.nonzero)

    def moments(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean and standard deviation, were the groups mixed in these shares."""
        mean = shares @ self.feature_mean
        return mean, np.sqrt(shares @ (self.feature_variance + (self.feature_mean - mean) ** 2))

    @classmethod
    def summarize(cls, x: Any, sizes: np.ndarray, groups: np.ndarray | None = None) -> Self:
        """Items own `sizes` consecutive rows of x, a NumPy or CSR array; `groups` is [G, items]."""
        groups = np.ones((1, len(sizes)), bool) if groups is None else groups
        low, high = _dense(x.min(axis=0)).ravel(), _dense(x.max(axis=0)).ravel()
        nonzero = (x != 0).sum(axis=0) / x.shape[0]
        if isinstance(x, np.ndarray):
            inner = ((x > low) & (x < high)).mean(axis=0)
        else:
            between = (x.data > low[x.indices]) & (x.data < high[x.indices]) & (x.data != 0)
            inner = np.bincount(x.indices, between, len(low)) / x.shape[0]
            inner += (1 - nonzero) * ((low < 0) & (high > 0))
        inner, nonzero = inner.astype(np.float32), nonzero.astype(np.float32)
        graded = np.flatnonzero(_graded(inner, nonzero))
        parts = [_summarize_group(x[np.repeat(g, sizes)], sizes[g], graded) for g in groups]
        arrays = low, high, inner, nonzero, groups.sum(axis=1), *zip(*parts, strict=True)
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def _graded(inner: np.ndarray, nonzero: np.ndarray) -> np.ndarray:
    return (inner > 0) & (nonzero > 0.5)


def _dense(x: Any) -> np.ndarray:
    return x if isinstance(x, np.ndarray) else x.toarray()


def _summarize_group(x: Any, sizes: np.ndarray, graded: np.ndarray) -> tuple[np.ndarray, ...]:
    weights = np.repeat(1 / (sizes * len(sizes)), sizes)
    # Each quantile is a value that the column takes, so counts and codes can be recognized.
    quantiles = np.zeros((len(QUANTILE_LEVELS), len(graded)))
    for place, column in enumerate(_dense(x[:, graded]).T):
        order = column.argsort()
        quantiles[:, place] = column[order[weights[order].cumsum().searchsorted(QUANTILE_LEVELS)]]
    x = x.astype(np.float64)
    mean = weights @ x
    variance = item_variance = np.maximum(weights @ (x * x) - mean**2, 0)
    if isinstance(x, np.ndarray):  # otherwise the nodes' variance stands in, as an upper bound
        item_variance = (np.add.reduceat(x, sizes.cumsum() - sizes) / sizes[:, None]).var(axis=0)
    return mean, variance, item_variance, quantiles
