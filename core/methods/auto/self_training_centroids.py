"""A nearest-centroid classifier in closed form, whatever the units of its features."""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

Rows: TypeAlias = np.ndarray | sparse.csr_array

# Standardizing inflates rare features. This power of a scale-free measure of rarity damps them.
RARITY_POWER = 0.3
WHITENED_AXES = 24
SUBSPACE_STEPS = 3


class Fit(NamedTuple):
    centroids: np.ndarray  # [d, classes], less the mean of all items
    keys: np.ndarray  # [d, classes]; x @ keys scores the classes
    own: np.ndarray  # [items, classes], the part of its score that an item's own label made


class Centroids:
    """Learns its metric once from the items' features x [items, d]. Sparse x stays sparse.

    The leading principal axes are shrunk to the spread of the last of them. Without that, each
    round of self-training turns the classes toward whatever clusters are strongest.
    """

    def __init__(self, x: Rows, scale: np.ndarray, seed: int) -> None:
        x = x.astype(np.float64)
        self.x, self.mean, self.weight = x, x.mean(axis=0), scale**2
        count = min(WHITENED_AXES, *x.shape)
        axes = np.random.default_rng(seed).normal(size=(x.shape[1], count))
        for _ in range(SUBSPACE_STEPS):
            along = self._centred(axes * scale[:, None])
            axes = np.linalg.qr(scale[:, None] * (x.T @ along)).Q
        along = self._centred(axes * scale[:, None])
        variances, turn = np.linalg.eigh(along.T @ along)
        variances = np.maximum(variances, 1e-6 * variances[-1] + 1e-30)
        turn *= np.sqrt(1 - variances[0] / variances)
        self.removed = axes * scale[:, None] @ turn
        weighted_mean = self.weight * self.mean
        lengths = (x * x) @ self.weight - 2 * (x @ weighted_mean) + weighted_mean @ self.mean
        self.lengths = lengths - np.square(along @ turn).sum(axis=1)

    def fit(self, labels: np.ndarray) -> Fit:
        """`labels` [items, classes] are soft."""
        parts = labels / labels.sum(axis=0) - 1 / len(labels)
        centroids = self.x.T @ parts
        keys = centroids * self.weight[:, None] - self.removed @ (self.removed.T @ centroids)
        return Fit(centroids, keys, self.lengths[:, None] * parts)

    def _centred(self, weight: np.ndarray) -> np.ndarray:
        return self.x @ weight - self.mean @ weight


def feature_scales(x: Rows) -> np.ndarray:
    """What to multiply each feature by before distances are taken; 0 for a constant."""
    x = x.astype(np.float64)
    mean = x.mean(axis=0)
    deviation = np.sqrt(np.maximum((x * x).mean(axis=0) - mean**2, 0))
    varies = deviation > 1e-5 * np.abs(mean)
    deviation[~varies] = 1
    commonness = np.maximum(_absolute_deviation(x, mean), 0) / deviation
    return varies * commonness**RARITY_POWER / deviation


def _absolute_deviation(x: Rows, mean: np.ndarray) -> np.ndarray:
    if isinstance(x, np.ndarray):
        return np.abs(x - mean).mean(axis=0)
    at_zero = np.abs(mean)
    extra = np.abs(x.data - mean[x.indices]) - at_zero[x.indices]
    return at_zero + np.bincount(x.indices, extra, len(mean)) / x.shape[0]
