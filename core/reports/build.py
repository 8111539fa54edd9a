"""Makes a job's report from one pass over its items without the prompt, and one with it."""

import math

import numpy as np
import torch
from torch import Tensor

from core.engine import FrozenModel, Items
from core.graphs import Graphs
from core.prompts import Adapter, Identity
from core.reports.audit import Changes, decisions
from core.reports.features import feature_drift, sample
from core.reports.traffic import Summary
from core.scoring import classes_of, outputs, probabilities
from ugprompt.errors import InputError
from ugprompt.profile import Profile
from ugprompt.report import (
    Candidate,
    Curve,
    Level,
    Movement,
    Predictions,
    Projection,
    Report,
    ScoreShift,
)

PROJECTED_ITEMS = 300
CURVE_POINTS = 200


@torch.no_grad()
def build_report(
    model: FrozenModel,
    adapter: Adapter,
    graphs: Graphs,
    items: Items,
    *,
    method: str,
    level: Level,
    reason: str,
    candidates: list[Candidate],
    curves: dict[str, list[float]],
    profile: Profile | None,
) -> tuple[Report, Changes | None, Summary | None]:
    """The report, the changes for an audit, and the summary that traffic is compared with."""
    unchanged, own_classes = isinstance(adapter, Identity), adapter.class_names is not None
    base = outputs(model, None, items)
    adapted = base if unchanged else outputs(model, adapter, items)
    old, new = _scores(model, None, base.logits), _scores(model, adapter, adapted.logits)
    if old is not None and len(old) != len(adapted.embedding):
        old = None  # the adapter classifies pairs, and the model only nodes
    names, independent = classes_of(model, adapter)
    before = _predictions(old, *classes_of(model, None))
    after = _predictions(new, names, independent)
    changes = movement = fitted = None
    if new is not None:
        fitted = Summary()
        fitted.add(graphs, new)
        if old is not None and not own_classes:
            changes = Changes.between(old, new, independent)
            movement = _movement(old, new, changes)
    shown = sample(len(adapted.embedding), PROJECTED_ITEMS)
    same_space = base.embedding.shape == adapted.embedding.shape
    *start, end = _plane([out.embedding[shown] for out in (base, adapted)[1 - same_space :]])
    report = Report(
        method=method,
        level=level,
        verdict="unchanged" if unchanged else "adapted",
        reason=reason,
        items=len(adapted.embedding),
        before=before,
        after=after,
        movement=movement,
        drift=feature_drift(model, adapter, graphs, items, profile),
        candidates=candidates,
        curves=[_curve(name, values) for name, values in curves.items() if values],
        projection=Projection(
            items=shown.tolist(),
            before=start[0] if start else None,
            after=end,
            classes_before=None if old is None else old[shown].argmax(1).tolist(),
            classes_after=None if new is None else new[shown].argmax(1).tolist(),
        ),
    )
    return report, changes, fitted


def _scores(
    model: FrozenModel, adapter: Adapter | None, logits: Tensor | None
) -> np.ndarray | None:
    if logits is None:
        return None
    scores = probabilities(model, adapter, logits)
    if not scores.isfinite().all():
        item = int(scores.isfinite().all(1).byte().argmin())
        message = f"Item {item} has no finite scores. Are its features on the model's scale?"
        raise InputError(message, "scores_not_finite")
    return scores.cpu().numpy()


def _predictions(
    scores: np.ndarray | None, names: list[str] | None, independent: bool
) -> Predictions | None:
    if scores is None:
        return None
    decided, classes = decisions(scores, independent), scores.shape[1]
    counts = decided.sum(0) if independent else np.bincount(decided, minlength=classes)
    confidence = np.maximum(scores, 1 - scores) if independent else scores.max(1)
    return Predictions(
        class_names=names or [str(index) for index in range(classes)],
        class_shares=(counts / len(scores)).tolist(),
        confidence=confidence.mean(),
        confidence_histogram=(np.histogram(confidence, 10, (0, 1))[0] / confidence.size).tolist(),
    )


def _movement(old: np.ndarray, new: np.ndarray, changes: Changes) -> Movement:
    shift = np.abs(new - old).max(1)
    median, p95, largest = np.quantile(shift, [0.5, 0.95, 1]).tolist()
    return Movement(
        changed=len(changes.ids),
        changed_share=len(changes.ids) / changes.predictions,
        score_shift=ScoreShift(mean=shift.mean(), median=median, p95=p95, largest=largest),
        mean_score_change=(new - old).mean(0, dtype=np.float64).tolist(),
    )


def _plane(clouds: list[Tensor]) -> list[list[tuple[float, float]]]:
    """The clouds on their shared first two principal axes, scaled to lie within -1 and 1."""
    points = torch.cat(clouds).cpu().double().nan_to_num(0, 0, 0)
    points -= points.mean(0)
    # A few steps of subspace iteration take a tenth of the time of an SVD, and draw as well.
    axes = torch.from_numpy(np.random.default_rng(0).normal(size=(points.shape[1], 2)))
    for _ in range(8):
        axes = torch.linalg.qr(points.T @ (points @ axes)).Q
    plane = torch.nn.functional.pad(points @ axes, (0, 2 - axes.shape[1]))
    plane /= plane.abs().max().clamp_min(1e-300)
    return [part.round(decimals=3).tolist() for part in plane.chunk(len(clouds))]


def _curve(name: str, values: list[float]) -> Curve:
    starts = np.linspace(0, len(values), min(len(values), CURVE_POINTS), endpoint=False).astype(int)
    means = np.add.reduceat(np.array(values), starts) / np.diff(starts, append=len(values))
    return Curve(name=name, values=[v if math.isfinite(v) else None for v in means.tolist()])
