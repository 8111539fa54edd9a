"""The repair of feature drift when the source is known."""

import numpy as np

from core.methods.auto.clusters import Clusters
from core.methods.auto.matching import Matcher
from core.methods.auto.sample import Sample, Trial
from core.prompts import Identity
from ugprompt.profile import Profile

NAME = "Match features to the source"
MOST_DISTANCE_LEFT = 0.75
SHARE_ROUNDS = 8
LEAST_ROUND_GAIN = 0.05


def match_profile(sample: Sample, profile: Profile) -> Trial:
    """Features propose the repair and embeddings judge it, so it is not its own witness."""
    matcher = Matcher(profile, sample.columns)
    if not matcher.proved.any():
        return Trial(NAME, "No feature differs from the source by more than class shares explain.")
    clusters = Clusters(profile, sample.model.embedding_width)
    before, _ = clusters.compare(sample.run(Identity()).embedding)

    # The source's moments depend on the class shares, which show only once features are repaired.
    prior = sample.task.class_prior
    shares = profile.shares if prior is None or sample.model.independent else prior
    after, prompt, changed = np.inf, None, 0
    for _ in range(SHARE_ROUNDS if matcher.free.any() else 1):
        repair = matcher.repair(shares)
        attempt = repair.prompt(sample.model)
        distance, shares = clusters.compare(sample.run(attempt).embedding)
        if distance >= (1 - LEAST_ROUND_GAIN) * after:
            break
        after, prompt, changed = distance, attempt, int(repair.changed.sum())

    kept = after < MOST_DISTANCE_LEFT * before
    found = f"{changed} of {len(matcher.proved)} features drifted from the source"
    reason = (
        f"{found}. Mapping them back brings the embeddings nearer to the source's classes."
        if kept
        else f"{found}, but mapping them back brings the embeddings little or no nearer to it."
    )
    evidence = {"features": changed, "distance_before": before, "distance_after": after}
    return Trial(NAME, reason, prompt, kept, evidence)
