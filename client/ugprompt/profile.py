"""The source profile: what `auto` may know of the data that a model was trained on.

It holds sums over whole classes, column by column. No edge, no row of features and no single
graph's summary is in it.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from ugprompt.errors import InputError

FORMAT = 1
# A smaller class is summarized as the whole source is, or its summary would give its items away.
LEAST_CLASS_ITEMS = 5
QUANTILE_LEVELS = (np.arange(64) + 0.5) / 64
MOST_QUANTILE_VALUES = 2_000_000


@dataclass(frozen=True)
class Profile:
    """Summaries of C classes, d features at the prompt site and h embedding units.

    An item is what the model classifies. Every item weighs the same, whatever its node count, so
    any mix of the classes is a weighted mean of these rows. Independent labels make one class.
    """

    counts: np.ndarray  # [C] items
    feature_mean: np.ndarray  # [C, d]
    feature_variance: np.ndarray  # [C, d] of nodes
    item_variance: np.ndarray  # [C, d] of the items' means
    quantiles: np.ndarray  # [C, QUANTILE_LEVELS, d]; [C, 0, d] for sparse or very wide features
    embedding_mean: np.ndarray  # [C, h]
    embedding_covariance: np.ndarray  # [h, h] within classes

    @property
    def shares(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    def moments(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's mean and standard deviation, were the classes mixed in these shares."""
        mean = shares @ self.feature_mean
        return mean, np.sqrt(shares @ (self.feature_variance + (self.feature_mean - mean) ** 2))

    @classmethod
    def of(
        cls, x: Any, sizes: np.ndarray, y: np.ndarray, classes: int, embedding: np.ndarray
    ) -> Self:
        """Summarize items that own `sizes` consecutive rows of x, a NumPy or SciPy array.

        Items whose y is -1 are left out.
        """
        if y.ndim > 1:
            y, classes = np.zeros(len(y), np.int64), 1
        known = y >= 0
        x = x[np.repeat(known, sizes)]
        sizes, y, embedding = sizes[known], y[known], embedding[known]
        if len(y) < LEAST_CLASS_ITEMS:
            raise InputError(
                f"A profile needs at least {LEAST_CLASS_ITEMS} labelled reference items, "
                f"but there are {len(y)}."
            )
        member = y == np.arange(classes)[:, None]
        counts = member.sum(1)
        member[counts < LEAST_CLASS_ITEMS] = True
        item_weights = member / member.sum(1, keepdims=True)
        weights = np.repeat(item_weights / sizes, sizes, axis=1)
        dense = isinstance(x, np.ndarray)
        x = x.astype(np.float64)
        mean = weights @ x
        variance = item_variance = np.maximum(weights @ (x * x) - mean**2, 0)
        quantiles = np.zeros((classes, 0, x.shape[1]))
        if dense:
            means = item_means(x, sizes)
            item_variance = np.maximum(item_weights @ means**2 - mean**2, 0)
            if mean.size * len(QUANTILE_LEVELS) <= MOST_QUANTILE_VALUES:
                quantiles = np.stack([weighted_quantiles(x[w > 0], w[w > 0]) for w in weights])
        centres = item_weights @ embedding
        residuals = embedding - centres[y]
        covariance = residuals.T @ residuals / len(y)
        arrays = counts, mean, variance, item_variance, quantiles, centres, covariance
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(vars(self) | {"format": np.array([FORMAT])})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            arrays = safetensors.numpy.load(data)
        except (SafetensorError, KeyError) as error:  # KeyError: a type that NumPy lacks
            raise InputError(f"This is not a profile: {error}") from error
        version = arrays.pop("format", None)
        if not np.array_equal(version, [FORMAT]) or set(arrays) != {f.name for f in fields(cls)}:
            raise InputError(f"This is not a profile of format {FORMAT}. Make it again.")
        profile = cls(**arrays)
        profile._check()
        return profile

    def _check(self) -> None:
        classes = self.counts.size
        width = self.feature_mean.size // max(classes, 1)
        units = self.embedding_mean.size // max(classes, 1)
        shapes = {
            "counts": (classes,),
            "quantiles": (classes, len(QUANTILE_LEVELS) if self.quantiles.size else 0, width),
            "embedding_mean": (classes, units),
            "embedding_covariance": (units, units),
        }
        for name, array in vars(self).items():
            shape = shapes.get(name, (classes, width))
            if array.shape != shape or array.dtype != np.float32 or not np.isfinite(array).all():
                raise InputError(f"The profile's {name} must be finite float32 of shape {shape}.")
        for name in ("counts", "feature_variance", "item_variance"):
            if (getattr(self, name) < 0).any():
                raise InputError(f"The profile's {name} must not be negative.")
        if self.counts.sum() < LEAST_CLASS_ITEMS:
            raise InputError(f"The profile must count at least {LEAST_CLASS_ITEMS} items.")


def item_means(x: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.add.reduceat(x, sizes.cumsum() - sizes) / sizes[:, None]


def weighted_quantiles(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[N, d] -> [QUANTILE_LEVELS, d]. Each is a value that the column takes, so codes stay codes."""
    return np.quantile(x, QUANTILE_LEVELS, axis=0, weights=weights, method="inverted_cdf")
