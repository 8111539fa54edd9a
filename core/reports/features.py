"""Which features drifted from the source, as far as the job could know."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from core.engine import Batch, Features, FrozenModel, Items, SparseMatrix
from core.graphs import Graphs
from core.prompts import Adapter, Identity, InputPrompt
from core.reports.traffic import noise_allowance
from ugprompt.profile import Profile
from ugprompt.report import DriftedFeature, FeatureDrift

SAMPLED_ITEMS = 2048
LISTED_FEATURES = 20
LEAST_SHIFT = 0.1  # deviations, beyond sampling noise
LEAST_SPREAD_FACTOR = 2.0
ROUNDING = 1e-5  # of float32 sums, relative to their mean

NOTES = {
    "profile": "Compared with the source profile. Only a clear move counts here: neither chance "
    "nor another mix of the source's classes explains the mean, or the spread halved or doubled. "
    "A repair chooses features by its own test, so it may map more of them, or fewer.",
    "scaler": "Compared with the model's scaler, taken as the source's means and deviations. "
    "Other class shares can move a feature too.",
    "prompt": "The job saw no source data, so drift was not measured. These are the features that "
    "the prompt corrects, and the drift that its corrections imply.",
    "none": "The job saw no source data, so it cannot tell which features drifted. Send reference "
    "graphs or a profile to find out.",
}


@dataclass
class Moments:
    mean: np.ndarray
    deviation: np.ndarray


def sample(count: int, most: int) -> np.ndarray:
    """The same ascending random choice each time, since items are often sorted by class."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def feature_drift(
    model: FrozenModel, adapter: Adapter, graphs: Graphs, items: Items, profile: Profile | None
) -> FeatureDrift:
    unknown = FeatureDrift(basis="none", note=NOTES["none"])
    corrects = isinstance(adapter, InputPrompt) and not isinstance(adapter, Identity)
    corrects &= not model.program.categorical  # there a prompt moves embeddings, not features
    if profile is None and model.program.scaler is None and not corrects:
        return unknown
    chosen = sample(len(items), SAMPLED_ITEMS)
    batch = items.batch(chosen)
    x = model.features(batch) if profile is None else batch.x  # a profile is of raw features
    basis: Any
    if profile is not None:
        basis, source = "profile", Moments(*profile.moments(profile.shares))
        target = _moments(model, batch, x)
        drifted = _beyond_profile(profile, source, target, len(chosen))
    elif model.program.scaler is not None:
        basis, source = "scaler", Moments(np.zeros(x.shape[1]), np.ones(x.shape[1]))
        target = _moments(model, batch, x)
        noise = noise_allowance(x.shape[1]) / np.sqrt(len(chosen))
        drifted = np.abs(target.mean) > (LEAST_SHIFT + noise) * np.maximum(target.deviation, 1)
    else:
        assert isinstance(adapter, InputPrompt)
        corrected = adapter.prompt(x)
        if corrected.terms:  # tokens move all features at once, and imply nothing of any one
            return unknown
        basis, source = "prompt", _moments(model, batch, corrected)
        target = _moments(model, batch, x)
        moved = np.abs(target.mean - source.mean) + np.abs(target.deviation - source.deviation)
        drifted = moved > LEAST_SHIFT * source.deviation + ROUNDING * np.abs(source.mean)
    shift, spread = _figures(source, target)
    worst = np.argsort(-(np.abs(shift) + np.abs(np.log(spread + 1e-3))), kind="stable")
    names = model.program.feature_names or graphs.feature_names
    features = [
        DriftedFeature(
            index=i, name=names[i] if names else f"feature {i}", shift=shift[i], spread=spread[i]
        )
        for i in worst[drifted[worst]][:LISTED_FEATURES].tolist()
    ]
    return FeatureDrift(basis=basis, note=NOTES[basis], drifted=drifted.sum(), features=features)


def _moments(model: FrozenModel, batch: Batch, x: Features) -> Moments:
    """Every item weighs the same, as in a profile."""
    if model.program.task == "graph" and batch.nodes is None:
        weights = (1 / (batch.ptr.diff() * batch.count))[batch.batch]
    else:
        x = x if batch.nodes is None else x.rows(batch.nodes)
        weights = batch.ptr.new_ones(x.shape[0]) / x.shape[0]
    if not x.sparse:
        dense = x.dense()
        mean = weights @ dense
        return Moments(_host(mean), _host(weights @ (dense - mean).square_()) ** 0.5)
    base, squares = x.base.transposed, x.base.transposed.values.square()
    mean = (base @ weights[:, None])[:, 0]
    variance = (SparseMatrix(base.pattern, squares) @ weights[:, None])[:, 0] - mean**2
    gain, offset = 1 if x.gain is None else x.gain, 0 if x.offset is None else x.offset
    return Moments(_host(mean * gain + offset), _host(variance.clamp_min(0) * gain**2) ** 0.5)


def _host(values: Tensor) -> np.ndarray:
    return values.nan_to_num().cpu().double().numpy()


def _beyond_profile(profile: Profile, source: Moments, target: Moments, count: int) -> np.ndarray:
    means, deviations = profile.feature_mean, np.sqrt(profile.feature_variance)
    gap = np.abs(target.mean - np.clip(target.mean, means.min(0), means.max(0)))
    # An item's mean varies less than its nodes do; the source says by how much.
    nodes, items = profile.shares @ profile.feature_variance, profile.shares @ profile.item_variance
    part = np.divide(items, nodes, out=np.ones_like(nodes), where=nodes > 0)
    noise = noise_allowance(len(gap)) * np.sqrt(part * (1 / count + 1 / profile.counts.sum()))
    rounding = ROUNDING * np.abs(source.mean)
    shifted = (
        gap > (LEAST_SHIFT + noise) * np.maximum(source.deviation, target.deviation) + rounding
    )
    wider = target.deviation > LEAST_SPREAD_FACTOR * np.maximum(deviations.max(0), source.deviation)
    narrower = target.deviation * LEAST_SPREAD_FACTOR < deviations.min(0)
    # The spread of a rare or two-valued feature follows from its mean, and is mostly noise.
    return shifted | (profile.graded & (wider | narrower))


def _figures(source: Moments, target: Moments) -> tuple[np.ndarray, np.ndarray]:
    """A feature that was constant in the source has no deviation, and keeps its own unit."""
    constant = source.deviation <= ROUNDING * np.abs(source.mean)
    unit = np.where(constant, 1, source.deviation)
    shift, spread = (target.mean - source.mean) / unit, constant + target.deviation / unit
    return shift.round(3), spread.round(3)
