"""Running summaries of what a deployment is asked, and how far that is from the prompt's data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Literal, Self

import numpy as np
import scipy.sparse as sp
from safetensors.numpy import load, save

from core.graphs.graphs import Graphs
from ugprompt.errors import InputError
from ugprompt.report import Drift, Signal

FORMAT = 1
DRIFT_THRESHOLD = 0.25  # deviations, beyond sampling noise
FALSE_ALARM_RATE = 0.001
LEAST_ITEMS = 30
LISTED_SIGNALS = 10
BLOCK_VALUES = 2**15  # stays in the cache, and bounds memory for a job of any size


@dataclass
class Summary:
    """Sums of the 1st, 2nd and 4th powers of each item's features, log size and scores.

    A graph counts once, by the mean of its nodes, since nodes of one graph are far from
    independent. Sums merge by addition, in any order.
    """

    count: int = 0
    features: int = 0
    sums: np.ndarray = field(default_factory=lambda: np.zeros((3, 0)))

    def add(self, graphs: Graphs, scores: np.ndarray) -> None:
        """Count one request, or a batch of them; `scores` has a row for each item."""
        x, sizes = item_features(graphs, len(scores))
        if isinstance(x, np.ndarray):
            sums = _power_sums(x, np.log(sizes), scores)
        else:
            squares = np.square(x.data, dtype=np.float64)
            wide = [np.bincount(x.indices, v, x.shape[1]) for v in (x.data, squares, squares**2)]
            sums = np.concatenate([wide, _power_sums(np.log(sizes), scores)], axis=1)
        self.merge(Summary(len(scores), x.shape[1], sums))

    def merge(self, other: "Summary") -> None:
        if other.count:
            self.sums = self.sums + other.sums if self.count else other.sums
            self.count, self.features = self.count + other.count, other.features

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Means and variances [2, signals] of the signals and of their squares."""
        powers = self.sums / self.count
        return powers[:2], np.maximum(powers[1:] - powers[:2] ** 2, 0)

    def to_bytes(self) -> bytes:
        return save({"header": np.array([FORMAT, self.count, self.features]), "sums": self.sums})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = load(data)
        version, count, features = arrays["header"].tolist()
        if version != FORMAT:
            raise InputError(f"The summary has format {version}; this version reads {FORMAT}.")
        return cls(count, features, arrays["sums"])


def drift(
    fitted: Summary,
    seen: Summary,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
) -> Drift:
    """Score the move of each signal's mean and mean square, less what chance would explain."""
    if min(seen.count, fitted.count) < LEAST_ITEMS:
        return Drift(
            score=0, threshold=DRIFT_THRESHOLD, drifted=False, items=seen.count, signals=[]
        )
    (old, old_variance), (new, new_variance) = fitted.moments(), seen.moments()
    # The larger variance, or a rare feature that one side has not met yet would raise an alarm.
    # The floor keeps the rounding of a constant from counting as a move.
    deviation = np.sqrt(np.maximum(old_variance, new_variance)) + 1e-4 * np.abs(old) + 1e-30
    noise = noise_allowance(old.size) * np.sqrt(1 / fitted.count + 1 / seen.count)
    scores = np.clip(np.abs(new - old) / deviation - noise, 0, 100).max(0)
    signals = []
    for index in np.argsort(-scores)[:LISTED_SIGNALS].tolist():
        if scores[index] > DRIFT_THRESHOLD:
            kind, name = _describe(index, fitted.features, feature_names, class_names)
            means = {"fitted_mean": old[0, index], "seen_mean": new[0, index]}
            signals.append(Signal(kind=kind, name=name, score=scores[index], **means))
    return Drift(
        score=scores.max(),
        threshold=DRIFT_THRESHOLD,
        drifted=bool(signals),
        items=seen.count,
        signals=signals,
    )


def noise_allowance(tests: int) -> float:
    """The standard errors that the largest of so many chance differences rarely passes."""
    return -NormalDist().inv_cdf(FALSE_ALARM_RATE / (2 * tests))


def item_features(graphs: Graphs, items: int) -> tuple[np.ndarray | sp.csr_array, np.ndarray]:
    """A row of features for each item, and its node count [items, 1]. Sparse rows stay sparse."""
    x, ptr = graphs.x, graphs.ptr
    rows = graphs.nodes if graphs.pairs is None else graphs.pairs[0]
    if rows is not None or items != graphs.count:
        return x if rows is None else x[rows], np.ones((items, 1))
    sizes = (ptr[1:] - ptr[:-1]).astype(np.float64)[:, None]
    if isinstance(x, np.ndarray) and x.size <= BLOCK_VALUES:  # quicker than building the matrix
        return np.add.reduceat(x, ptr[:-1], dtype=np.float64) / sizes, sizes
    weights = np.repeat(1 / sizes, np.diff(ptr)).astype(np.float32)
    return sp.csr_array((weights, np.arange(ptr[-1]), ptr), shape=(items, ptr[-1])) @ x, sizes


def _power_sums(*columns: np.ndarray) -> np.ndarray:
    count = len(columns[0])
    if count > 1 and count * (columns[0].shape[1] + columns[-1].shape[1]) > BLOCK_VALUES:
        halves = slice(count // 2), slice(count // 2, None)
        return np.add(*(_power_sums(*(part[half] for part in columns)) for half in halves))
    rows = np.concatenate(columns, axis=1)
    powers = np.empty((3, *rows.shape))
    powers[0] = rows
    np.square(rows, out=powers[1])
    np.square(powers[1], out=powers[2])
    return np.add.reduce(powers, axis=1)


def _describe(
    index: int,
    features: int,
    feature_names: Sequence[str] | None,
    class_names: Sequence[str] | None,
) -> tuple[Literal["feature", "size", "score"], str]:
    if index < features:
        return "feature", feature_names[index] if feature_names else f"feature {index}"
    if index == features:
        return "size", "log of the node count"
    index -= features + 1
    return "score", class_names[index] if class_names else f"class {index}"
