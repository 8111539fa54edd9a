"""The repair of feature drift from a model's batch norms, which remember the source's moments."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from core.engine import Batch
from core.methods.auto.batch_norms import BatchNorms
from core.methods.auto.blind import tells_items_apart
from core.methods.auto.codings import recode
from core.methods.auto.repair import Repair, ratio
from core.methods.auto.sample import Sample, Trial
from core.methods.auto.tuning import Tuning
from core.prompts import Identity
from ugprompt.columns import Columns
from ugprompt.prompts import FeatureMap

NAME = "Match the batch norms"
MISFIT = "The features do not fit what the model's first batch norm kept of the source"
# Divergences, in nats a unit.
CLOSE_FIT, LEAST_DRIFT, CLEAR_DRIFT, GROSS_DRIFT = 0.03, 0.15, 0.3, 2.0
MOST_DEEPER = 0.08
MOST_LEFT = 0.2
LEAST_SHARE_SEEN = 0.05
STEPS, RATE, SPARSITY = 50, 0.15, 0.01
OUTSIZED = 5.0  # times the typical feature


def match_norms(sample: Sample) -> Trial | None:
    """The first batch norm proposes the repair, and the deeper ones judge it."""
    if sample.batch.x.sparse or not (norms := BatchNorms(sample.model)):
        return None
    batch = sample.task.items.batch(sample.training_indices)
    before = norms.divergences(batch, Identity())
    evidence = {"divergence_before": before[0]}
    if before[0] < LEAST_DRIFT:
        reason = "The features fit the statistics that the model's batch norm kept of the source."
        return Trial(NAME, reason, evidence=evidence)
    recoded, _ = recode(sample.columns, sample.model.program.scaler)
    starts = [repair.prompt(sample.model) for repair in (recoded, *_guesses(sample.columns))]
    fits = [(norms.divergences(batch, start), start) for start in starts]
    # The last guess matches every mean, which would erase a change of class shares.
    after, prompt = min(fits[:-1], key=lambda fit: fit[0][0])
    if after[0] > max(GROSS_DRIFT, fits[-1][0][0]):
        after, prompt = fits[-1]
    narrower = norms.read(batch, prompt, first_only=True)[0].may_be_a_part()
    if narrower and not recoded.changed.any() and _lacks_a_class(sample, prompt):
        if after[0] > MOST_LEFT * before[0]:
            reason = f"{MISFIT}, but the lack of a class may explain that. Send reference graphs."
            return Trial(NAME, reason, evidence=evidence)
    elif CLOSE_FIT < after[0] < np.inf:
        prompt = _fit_first_norm(sample, norms, batch, prompt)
        after = norms.divergences(batch, prompt)
    kept, evidence = _judge(sample, prompt, before, after)
    reason = (
        f"{MISFIT}. A gain and an offset for each make them fit, and later layers confirm it."
        if kept
        else f"{MISFIT}, but later layers do not confirm that a gain and an offset repair them."
    )
    return Trial(NAME, reason, prompt, kept, evidence)


def _judge(
    sample: Sample, prompt: FeatureMap, before: np.ndarray, after: np.ndarray
) -> tuple[bool, dict[str, float]]:
    """Where there is no deeper norm, or the drift is mild, the model's outputs must agree."""
    evidence = {"divergence_before": before[0], "divergence_after": after[0]}
    kept = after[0] < MOST_LEFT * min(before[0], 1)
    if len(after) > 1:
        evidence |= {"deeper_before": before[1:].mean(), "deeper_after": after[1:].mean()}
        kept &= after[1:].mean() < min(MOST_DEEPER, before[1:].mean())
    if len(after) == 1 or before[0] < CLEAR_DRIFT:
        agree, signs = tells_items_apart(sample, prompt)
        kept, evidence = kept and agree, evidence | signs
    return bool(kept), evidence


def _lacks_a_class(sample: Sample, prompt: FeatureMap) -> bool:
    """Then no mix of the predicted classes can stand for the source."""
    if sample.model.independent:
        return True
    logits, prior = sample.run(prompt).logits, sample.task.class_prior
    seen = logits.argmax(1).bincount(minlength=logits.shape[1]).cpu().numpy() / len(logits)
    least = LEAST_SHARE_SEEN * 2 / len(seen)
    return bool((seen if prior is None else prior).min() < least)


def _fit_first_norm(
    sample: Sample, norms: BatchNorms, batch: Batch, start: FeatureMap
) -> FeatureMap:
    """The mix of the predicted classes is free, so features need not make up for class shares."""
    tuning = Tuning(sample, start)
    logits = start.forward(sample.model, batch).logits
    classes = logits.new_zeros(len(sample.task.items), dtype=torch.long)
    classes[sample.training_indices] = logits.argmax(1)
    tuning.class_weights = class_weights = nn.Parameter(logits.new_zeros(logits.shape[1]))

    def loss(batch: Batch, positions: Tensor) -> Tensor:
        reading = norms.read(batch, tuning, first_only=True)[0]
        weights = class_weights[norms.by_row(classes[positions], batch, reading)]
        misfit = reading.divergence(weights.softmax(0))
        return (misfit + 0.01).log() + SPARSITY * tuning.size()

    return tuning.descend("batch norm", loss, sample.training_indices, STEPS, RATE)


def _guesses(columns: Columns) -> Iterator[Repair]:
    """Descent is slow to undo a gross change of units, so it begins at the best of these."""
    mean, deviation = columns.moments(columns.shares)
    zeros, ones = np.zeros(len(mean)), np.ones(len(mean))
    yield Repair.identity(len(mean))
    size = np.hypot(mean, deviation)
    typical = np.median(size[size > 0]) * ones if size.any() else ones
    yield Repair(np.where(size > OUTSIZED * typical, ratio(typical, size), 1), zeros)
    indicators, span = Repair.identity(len(mean)), columns.high - columns.low
    indicators.send((columns.inner == 0) & (span > 0), columns.low, zeros, ratio(ones, span))
    yield indicators
    yield Repair(ratio(ones, deviation), -mean * ratio(ones, deviation))
