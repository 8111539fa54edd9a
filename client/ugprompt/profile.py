"""The source profile: what `auto` may know of the data that a model was trained on.

It holds sums and quantiles over whole classes, column by column. No edge, no row of features and
no single graph's summary is in it.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from ugprompt.columns import QUANTILE_LEVELS, Columns
from ugprompt.errors import InputError
from ugprompt.program.schema import Program, Scaler

FORMAT = 1
# A smaller class is summarized as the whole source is, or its summary would give its items away.
LEAST_CLASS_ITEMS = 5
MOST_COMBINATIONS = 16


@dataclass(frozen=True)
class Profile(Columns):
    """Raw features and embeddings, by class.

    With independent labels, the common combinations of labels stand in for classes.
    """

    embedding_mean: np.ndarray  # [C, h]
    embedding_covariance: np.ndarray  # [h, h] within classes
    score_mean: np.ndarray  # [C, outputs] what the model says of each class
    scaler: np.ndarray  # [2, d] the mean and scale of the model that it was made with
    undirected: np.ndarray  # [1] 1 if the source lists every edge in both directions

    @classmethod
    def of(
        cls,
        x: Any,
        sizes: np.ndarray,
        y: np.ndarray,
        embedding: np.ndarray,
        scores: np.ndarray,
        program: Program,
        undirected: bool,
    ) -> Self:
        """Items own `sizes` consecutive rows of x. Those whose y is -1 are left out."""
        classes = scores.shape[1]
        if len(y) != len(sizes):
            raise InputError(f"The reference has {len(sizes)} items, but {len(y)} labels in `y`.")
        if y.ndim > 1 and program.output != "sigmoid":
            raise InputError(
                f"The reference's `y` has the shape {list(y.shape)}, but the model gives one class "
                "an item. Send class numbers, not one-hot rows."
            )
        if y.max() >= classes:
            raise InputError(f"The reference has class {y.max()}, but the model has {classes}.")
        if not (np.isfinite(embedding).all() and np.isfinite(scores).all()):
            raise InputError("The model overflows on the reference. Is it on the right scale?")
        if y.ndim > 1:
            y = _combinations(y)
            classes = int(y.max()) + 1
        known = y >= 0
        if known.sum() < LEAST_CLASS_ITEMS:
            raise InputError(
                f"A profile needs at least {LEAST_CLASS_ITEMS} labelled reference items, "
                f"but there are {known.sum()}."
            )
        groups = y == np.arange(classes)[:, None]
        counts = groups.sum(axis=1, dtype=np.float32)
        groups[counts < LEAST_CLASS_ITEMS] = known
        centres = np.stack([embedding[group].mean(axis=0) for group in groups])
        residuals = embedding[known] - centres[y[known]]
        return cls(
            **vars(Columns.summarize(x, sizes, groups)) | {"counts": counts},
            embedding_mean=centres,
            embedding_covariance=residuals.T @ residuals / len(residuals),
            scaler=scaler_array(program.scaler, x.shape[1]),
            undirected=np.array([undirected], np.float32),
            score_mean=np.stack([scores[group].mean(axis=0) for group in groups]),
        )

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(vars(self) | {"format": np.array([FORMAT])})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            arrays = safetensors.numpy.load(data)
        except (SafetensorError, KeyError) as error:  # KeyError: a type that NumPy lacks
            raise InputError(f"This is not a profile: {error}") from error
        version = arrays.pop("format", np.zeros(0)).tolist()
        if version != [FORMAT] or set(arrays) != {field.name for field in fields(cls)}:
            raise InputError(f"This is not a profile of format {FORMAT}. Make it again.")
        profile = cls(**arrays)
        profile._check()
        return profile

    def _check(self) -> None:
        classes, width = self.counts.size, self.low.size
        units = self.embedding_mean.size // max(classes, 1)
        self._require((width,), "low", "high", "inner", "nonzero")
        self._require((classes,), "counts")
        self._require((2, width), "scaler")
        self._require((1,), "undirected")
        self._require((classes, width), "feature_mean", "feature_variance", "item_variance")
        self._require((classes, len(QUANTILE_LEVELS), int(self.graded.sum())), "quantiles")
        self._require((classes, units), "embedding_mean")
        self._require((units, units), "embedding_covariance")
        self._require((classes, self.score_mean.size // max(classes, 1)), "score_mean")
        for name in ("counts", "feature_variance", "item_variance"):
            if (getattr(self, name) < 0).any():
                raise InputError(f"The profile's {name} must not be negative.")
        if self.counts.sum() < LEAST_CLASS_ITEMS:
            raise InputError(f"The profile must count at least {LEAST_CLASS_ITEMS} items.")

    def _require(self, shape: tuple[int, ...], *names: str) -> None:
        for name in names:
            array = getattr(self, name)
            if array.shape != shape or array.dtype != np.float32 or not np.isfinite(array).all():
                raise InputError(f"The profile's {name} must be finite float32 of shape {shape}.")


def scaler_array(scaler: Scaler | None, width: int) -> np.ndarray:
    rows = [scaler.mean, scaler.scale] if scaler else [[0] * width, [1] * width]
    return np.array(rows, np.float32)


def _combinations(y: np.ndarray) -> np.ndarray:
    """Numbers the rows of y from the commonest on. All the rare ones share the last number."""
    _, combination, counts = np.unique(y == 1, axis=0, return_inverse=True, return_counts=True)
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(rank[combination.ravel()], MOST_COMBINATIONS - 1)
