"""The accuracy that a prompt gained, from labels for a sample of the predictions that it changed.

An unchanged prediction is as right or wrong as before, so labels spent on one tell nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from ugprompt.errors import InputError
from ugprompt.report import Change, Gain

FORMAT = 1
GRID_POINTS = 4001


@dataclass(frozen=True)
class Changes:
    """The changed predictions. With independent labels, each label of an item is a prediction."""

    items: int
    classes: int
    independent: bool
    ids: np.ndarray  # ascending: the item, or item * classes + label for independent labels
    before: np.ndarray
    after: np.ndarray

    @classmethod
    def between(cls, before: np.ndarray, after: np.ndarray, independent: bool = False) -> Self:
        """Compare two tables of scores [items, classes]."""
        old, new = (decisions(scores, independent).ravel() for scores in (before, after))
        ids = np.flatnonzero(old != new)
        return cls(len(before), before.shape[1], independent, ids, old[ids], new[ids])

    @property
    def predictions(self) -> int:
        return self.items * self.classes if self.independent else self.items

    def to_bytes(self) -> bytes:
        header = np.array([FORMAT, self.items, self.classes, self.independent])
        return save({"header": header, "ids": self.ids, "before": self.before, "after": self.after})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = load(data)
        version, items, classes, independent = arrays.pop("header").tolist()
        if version != FORMAT:
            raise InputError(f"The audit file has format {version}; this version reads {FORMAT}.")
        return cls(items, classes, bool(independent), **arrays)


def decisions(scores: np.ndarray, independent: bool) -> np.ndarray:
    """The class of each item, or 0 or 1 for each of its independent labels."""
    return (scores > 0.5).astype(np.int64) if independent else scores.argmax(1)


def draw_sample(changes: Changes, size: int, seed: int = 0) -> list[Change]:
    """Draw without replacement. With the same seed, a larger sample extends a smaller one."""
    sample = []
    for row in np.random.default_rng(seed).permutation(len(changes.ids))[:size]:
        key = int(changes.ids[row])
        item, label = divmod(key, changes.classes) if changes.independent else (key, None)
        before, after = int(changes.before[row]), int(changes.after[row])
        sample.append(Change(id=key, item=item, label=label, before=before, after=after))
    return sample


def estimate_gain(changes: Changes, labels: Mapping[int, int], confidence: float = 0.95) -> Gain:
    """`labels` maps the ids of a random sample of the changes to their true classes."""
    _check_labels(changes, labels)
    rows, truth = np.searchsorted(changes.ids, list(labels)), np.array(list(labels.values()))
    fixed, broken = (int(np.sum(guess[rows] == truth)) for guess in (changes.after, changes.before))
    changed, scale = len(changes.ids), 1 / changes.predictions
    low, high = net_fixes_interval(fixed, broken, len(labels), changed, confidence)
    return Gain(
        gain=(fixed - broken) / max(len(labels), 1) * changed * scale,
        low=low * scale,
        high=high * scale,
        confidence=confidence,
        verdict="better" if low > 0 else "worse" if high < 0 else "undecided",
        labelled=len(labels),
        fixed=fixed,
        broken=broken,
        changed=changed,
        predictions=changes.predictions,
    )


def net_fixes_interval(
    fixed: int, broken: int, labelled: int, changed: int, confidence: float
) -> tuple[float, float]:
    """Bounds on fixed minus broken among all changes: Tango's score interval for paired data.

    Corrected for continuity and for drawing without replacement. The usual normal interval has no
    width when all labels agree, which is common in small samples.
    """
    net, unseen = fixed - broken, changed - labelled
    if labelled == 0 or unseen == 0:
        return net - unseen, net + unseen
    totals = np.linspace(net - unseen, net + unseen, GRID_POINTS)
    rate = totals / changed
    # The likeliest share of broken predictions, given each net rate, solves a quadratic.
    linear = (2 * labelled - net) * rate - fixed - broken
    root = np.sqrt(np.maximum(linear**2 + 8 * labelled * broken * rate * (1 - rate), 0))
    variance = np.maximum((root - linear) / (2 * labelled) + rate * (1 - rate), 0)
    error = np.sqrt(labelled * variance * unseen / (changed - 1))
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    plausible = totals[np.abs(net - labelled * rate) - 1 <= z * error]
    return float(plausible.min()), float(plausible.max())


def _check_labels(changes: Changes, labels: Mapping[int, int]) -> None:
    known, classes = set(changes.ids.tolist()), 2 if changes.independent else changes.classes
    if known and not labels:
        raise InputError("No labels were given. Draw an audit sample and label all of it.")
    for key, label in labels.items():
        if key not in known:
            raise InputError(f"Id {key} is not a changed prediction. Use the audit sample's ids.")
        if not 0 <= label < classes:
            raise InputError(f"Id {key} has class {label}, but classes are 0 to {classes - 1}.")
