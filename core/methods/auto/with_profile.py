"""The repair of feature drift when the source is known."""

from typing import NamedTuple

import numpy as np

from core.methods.auto.clusters import Clusters
from core.methods.auto.matching import Matcher
from core.methods.auto.repair import ratio
from core.methods.auto.sample import Sample, Trial
from core.methods.auto.shares import align_shares
from core.prompts import Identity
from ugprompt.profile import Profile
from ugprompt.prompts import FeatureMap

NAME = "Match features to the source"
MOST_DISTANCE_LEFT = 0.75
# A repair that leaves no more than this of the distance shows that drift was all of the shift.
CLOSE_REPAIR = 0.25
MOST_CLASSES_TRIED = 6
REFINEMENTS = 3
# What a doubt of each kind weighs against the logarithm of one feature's shift.
DISTANCE_WEIGHT, SHARES_WEIGHT = 6.0, 4.0


class Attempt(NamedTuple):
    prompt: FeatureMap
    features: int
    distance: float
    seen_shares: np.ndarray
    doubt: float


def match_profile(sample: Sample, profile: Profile) -> Trial:
    """Features propose the repair and embeddings judge it, so it is not its own witness."""
    matcher = Matcher(profile, sample.columns)
    if not matcher.proved.any():
        return Trial(NAME, "No feature differs from the source by more than class shares explain.")
    clusters = Clusters(profile, sample.model.embedding_width)
    before, seen_shares = clusters.compare(sample.run(Identity()).embedding)
    prompt, features, after, *_ = _best_attempt(sample, matcher, clusters, seen_shares)
    evidence = {"features": features, "distance_before": before, "distance_after": after}
    found = (
        "At least one feature drifted from the source. "
        f"Mapping {features} of {len(matcher.proved)} back, slight moves included,"
    )
    if not after < MOST_DISTANCE_LEFT * before:
        reason = f"{found} would bring the embeddings little or no nearer to the source's."
        return Trial(NAME, reason, prompt, False, evidence)
    reason = f"{found} brings the embeddings nearer to the source's classes."
    if after < CLOSE_REPAIR * before and not sample.model.independent:
        aligned = align_shares(sample, profile, prompt)
        if clusters.compare(sample.run(aligned).embedding)[0] < MOST_DISTANCE_LEFT * before:
            prompt = aligned
    return Trial(NAME, reason, prompt, True, evidence)


def _best_attempt(
    sample: Sample, matcher: Matcher, clusters: Clusters, seen_shares: np.ndarray
) -> Attempt:
    """Searches the class shares, on which the source's means and quantiles depend.

    Features matched to wrong shares make the model confirm those shares, so iterating is not
    enough. But the embeddings then spread otherwise than the classes do, and more features seem to
    have drifted.
    """
    prior = None if sample.model.independent else sample.task.class_prior
    expected = matcher.source.shares if prior is None else prior

    def attempt(shares: np.ndarray) -> Attempt:
        repair = matcher.repair(shares)
        prompt = repair.prompt(sample.model)
        distance, seen = clusters.compare(sample.run(prompt).embedding)
        shift = np.abs(matcher.mean * (repair.gain - 1) + repair.offset)
        shift = ratio(shift + 1e-30, matcher.source.moments(expected)[1])[matcher.free]
        doubt = np.log(shift + 0.1).sum() + DISTANCE_WEIGHT * np.log(max(distance, 1e-6))
        doubt += SHARES_WEIGHT * np.abs(shares - expected).sum() / 2
        return Attempt(prompt, int(repair.changed.sum()), distance, seen, doubt)

    best = attempt(expected)
    if not matcher.free.any():
        return best
    starts = [seen_shares]
    if prior is None:
        leaders = np.eye(len(expected))[np.argsort(-seen_shares)[:MOST_CLASSES_TRIED]]
        starts += [*leaders, *(0.6 * leaders + 0.4 * expected)]
    best = min(best, *map(attempt, starts), key=lambda tried: tried.doubt)
    for _ in range(REFINEMENTS):
        refined = attempt(best.seen_shares)
        if refined.doubt >= best.doubt:
            break
        best = refined
    return best
