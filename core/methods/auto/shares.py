"""After a repair, has the model predict each class about as often as it occurs.

This is UGPrompt's diversity term with estimated shares in place of equal ones. The estimate holds
only where each class looks as it did in the source, which a close repair has just shown.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from core.engine import Batch
from core.methods.auto.clusters import nearest_mix
from core.methods.auto.sample import Sample
from core.methods.auto.tuning import Tuning
from ugprompt.profile import Profile
from ugprompt.prompts import FeatureMap

LEAST_SHARE = 0.03
COUNTING_TEMPERATURE = 0.3  # scores this sharp nearly count predictions, and stay smooth
STEPS, MOST_RATE = 20, 0.03
RATE_PER_DISTANCE = 0.1


def align_shares(sample: Sample, profile: Profile, repair: FeatureMap) -> FeatureMap:
    model, logits = sample.model, sample.run(repair).logits
    shares = nearest_mix(profile.score_mean, logits.softmax(1).mean(0).cpu().numpy())
    shares = np.maximum(shares, np.minimum(LEAST_SHARE, profile.shares))
    wanted = torch.from_numpy(shares / shares.sum()).to(logits)
    teacher = logits.new_zeros(len(sample.task.items), logits.shape[1])
    teacher[sample.indices] = (logits + _bias(logits, wanted)).softmax(1)
    tuning = Tuning(sample, repair)

    def divergence(batch: Batch, positions: Tensor) -> Tensor:
        log_scores = tuning.forward(model, batch).logits.log_softmax(1)
        return F.kl_div(log_scores, teacher[positions], reduction="batchmean")

    # Adam's steps do not shrink with the gradient, so a small bias needs a small rate.
    start = F.kl_div(logits.log_softmax(1), teacher[sample.indices], reduction="batchmean")
    rate = min(MOST_RATE, RATE_PER_DISTANCE * float(start.clamp(min=0).sqrt()))
    return tuning.descend("class shares", divergence, sample.training_indices, STEPS, rate)


def _bias(logits: Tensor, wanted: Tensor) -> Tensor:
    bias = torch.zeros_like(wanted)
    for _ in range(100):
        counted = ((logits + bias) / COUNTING_TEMPERATURE).softmax(1).mean(0)
        bias += COUNTING_TEMPERATURE * ((wanted + 1e-3) / (counted + 1e-3)).log()
    return bias
