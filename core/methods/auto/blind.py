"""The repair of feature drift from codings alone, judged by what the model then says."""

import numpy as np
import torch

from core.methods.auto.codings import recode
from core.methods.auto.sample import Sample, Trial
from core.prompts import Identity, InputPrompt

NAME = "Restore the usual coding"
# In units of the largest entropy.
LEAST_INFORMATION_RISE, MOST_BALANCE_FALL, LEAST_JOINT_RISE = 0.03, 0.02, 0.1
LEAST_RISE_IF_PARTIAL = 0.2


def restore_codings(sample: Sample) -> Trial:
    repair, complete = recode(sample.columns, sample.model.program.scaler)
    changed = int(repair.changed.sum())
    if not changed:
        return Trial(NAME, "No feature's values betray a drift. Reference graphs would tell more.")
    prompt = repair.prompt(sample.model)
    kept, evidence = tells_items_apart(sample, prompt)
    # Undoing a part of a drift can be worse than undoing none, so it takes a clearer sign.
    kept &= complete or evidence["information_rise"] > LEAST_RISE_IF_PARTIAL
    found = f"{changed} of {len(repair.gain)} features are not coded as such features usually are"
    reason = (
        f"{found}. With the usual coding the model tells the items apart better."
        if kept
        else f"{found}, but the model's outputs do not confirm that it knew another coding."
    )
    return Trial(NAME, reason, prompt, kept, {"features": changed} | evidence)


def tells_items_apart(sample: Sample, prompt: InputPrompt) -> tuple[bool, dict[str, float]]:
    """A drift tends to push all items to one class, so a repair must tell them apart again.

    That alone would prove nothing, as class shares move it too. It is a fair witness only for a
    repair that has other grounds, and was not trained on the model's outputs.
    """
    balance, information = _signs(sample, prompt) - _signs(sample, Identity())
    better = information > LEAST_INFORMATION_RISE and balance > -MOST_BALANCE_FALL
    better = better and balance + information > LEAST_JOINT_RISE
    return bool(better), {"balance_rise": balance, "information_rise": information}


def _signs(sample: Sample, prompt: InputPrompt) -> np.ndarray:
    """How near the mean scores are to the prior, and how much an item's scores differ from them."""
    scores = sample.model.probabilities(sample.run(prompt).logits).double().cpu()
    prior = sample.task.class_prior
    if sample.model.independent:
        scores, prior = torch.stack([scores, 1 - scores], dim=-1), None
    classes, mean = scores.shape[-1], scores.mean(0)
    expected = torch.full((classes,), 1 / classes) if prior is None else torch.from_numpy(prior)
    signs = -_divergence(mean, expected), _divergence(scores, mean)
    return np.array(signs) / np.log(classes)


def _divergence(p: torch.Tensor, q: torch.Tensor) -> float:
    return float((p.xlogy(p) - p.xlogy(q.clamp(min=1e-4))).sum(-1).mean())
