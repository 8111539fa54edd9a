"""With a few target labels: trains by UGPrompt's Eq. 8, and lets the labels choose the prompt."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from core.engine import Batch, masked
from core.methods.auto.sample import Sample, Trial
from core.methods.auto.tuning import Tuning
from core.prompts import Identity, InputPrompt
from ugprompt.prompts import FeatureMap

NAME = "Train on the labels"
LEAST_LABELS, MOST_LABELS = 10, 512
UNLABELED_ITEMS = 64
FOLDS = 4  # with two, the judged prompts are much weaker than their mean, which is what is kept
STEPS, RATE = 15, 0.08
RATED_WIDTH = 32  # wider features take shorter steps, as their moves add up
UNLABELED_WEIGHT, THRESHOLD, STRONG_MASK = 0.25, 0.9, 0.1
SPARSITY = 0.002
LEAST_ERRORS = 2.0


class Marks(NamedTuple):
    """How a prompt does on each labelled item."""

    right: np.ndarray
    brier: np.ndarray
    rarity: np.ndarray  # one over the count of the item's class

    def beats(self, other: "Marks") -> bool:
        """Its scores are better beyond chance, and more are right, not at a rare class's cost."""
        gains = other.brier - self.brier
        beyond_chance = gains.mean() > LEAST_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains))
        more_right = self.right - other.right
        return bool(beyond_chance and more_right.sum() > 0 and more_right @ self.rarity >= 0)


class Labels:
    def __init__(self, sample: Sample, y: Tensor) -> None:
        self.sample, self.model, self.y = sample, sample.model, y
        known = np.flatnonzero((y >= 0).reshape(len(y), -1).any(1).cpu().numpy())
        self.known = np.random.default_rng(sample.task.seed).permutation(known)[:MOST_LABELS]

    def choose(self, trials: list[Trial]) -> list[Trial]:
        """Keeps at most one prompt. Only clear evidence overrules the choice without labels."""
        if len(self.known) < LEAST_LABELS:
            reason = f"It takes {LEAST_LABELS} labels to judge by; the job has {len(self.known)}."
            return [*trials, Trial(NAME, reason)]
        best = next((trial for trial in trials if trial.kept), Trial("", "", Identity()))
        marks = self._marks(best.prompt or Identity(), self.known)
        for trial in (Trial("", "", Identity()), *trials):
            if trial.prompt and (rival := self._marks(trial.prompt, self.known)).beats(marks):
                best.kept, best.reason = False, f"{best.reason} The labels speak against it."
                trial.kept, trial.reason = True, f"{trial.reason} The labels speak for it."
                best, marks = trial, rival
        trained = self._cross_fit(best.prompt, marks)
        best.kept &= not trained.kept
        return [*trials, trained]

    def _cross_fit(self, start: InputPrompt | None, to_beat: Marks) -> Trial:
        """Each fold of the labels judges the prompt that the other folds trained."""
        if not isinstance(start, FeatureMap):
            start = FeatureMap(self.model.prompt_width).to(self.model.device)
        tuning, folds = Tuning(self.sample, start), np.array_split(self.known, FOLDS)
        prompts = [
            self._train(tuning, np.setdiff1d(self.known, fold), f"labels, fold {number}")
            for number, fold in enumerate(folds, 1)
        ]
        marks = Marks(*map(np.concatenate, zip(*map(self._marks, prompts, folds), strict=True)))
        for copies in zip(*(prompt.buffers() for prompt in prompts), strict=True):
            if copies[0].is_floating_point():
                copies[0].copy_(torch.stack(copies).mean(0))
        kept = marks.beats(to_beat)
        verdict = "does better" if kept else "is not better beyond chance"
        reason = f"A prompt trained on the labels {verdict} on labels that did not train it."
        evidence = {"labels": len(self.known), "accuracy_before": to_beat.right.mean()}
        evidence["accuracy_after"] = marks.right.mean()
        return Trial(NAME, reason, prompts[0], kept, evidence)

    def _train(self, tuning: Tuning, labelled: np.ndarray, name: str) -> FeatureMap:
        model, y = self.model, torch.full_like(self.y, -1)
        y[labelled] = self.y[labelled]

        def loss(batch: Batch, positions: Tensor) -> Tensor:
            x = tuning.prompt(model.features(batch))
            logits = model.run(batch, x).logits
            strong = tuning.forward(model, batch, masked(model.features(batch), STRONG_MASK)).logits
            consistency = self._cross_entropy(strong, self._pseudo_labels(logits.detach()))
            supervised = self._cross_entropy(logits, y[positions])
            return supervised + UNLABELED_WEIGHT * consistency + SPARSITY * tuning.size()

        others = np.random.default_rng(0).permutation(self.sample.indices)[:UNLABELED_ITEMS]
        rate = RATE * min(1, RATED_WIDTH / model.prompt_width) ** 0.5
        return tuning.descend(name, loss, np.union1d(labelled, others), STEPS, rate)

    def _pseudo_labels(self, logits: Tensor) -> Tensor:
        if self.model.independent:
            return torch.where(logits.abs().sigmoid() >= THRESHOLD, (logits > 0).long(), -1)
        confidence, labels = logits.softmax(1).max(1)
        return torch.where(confidence >= THRESHOLD, labels, -1)

    def _cross_entropy(self, logits: Tensor, y: Tensor) -> Tensor:
        if self.model.independent:
            logits, y = F.pad(logits.reshape(-1, 1), (1, 0)), y.reshape(-1)
        return F.cross_entropy(logits, y, ignore_index=-1, reduction="sum") / (y >= 0).sum().clamp(
            1
        )

    @torch.no_grad()
    def _marks(self, prompt: InputPrompt, items: np.ndarray) -> Marks:
        logits = prompt.forward(self.model, self.sample.task.items.batch(items)).logits
        scores, y = self.model.probabilities(logits).nan_to_num(), self.y[items]
        if self.model.independent:
            right = ((scores > 0.5) == y).sum(1) / (y >= 0).sum(1)
            brier, rarity = ((scores - y).square() * (y >= 0)).sum(1), torch.ones(len(y))
        else:
            right = (scores.argmax(1) == y).float()
            brier = (scores - F.one_hot(y, scores.shape[1])).square().sum(1)
            rarity = 1 / self.y[self.known].bincount()[y]
        return Marks(right.cpu().numpy(), brier.cpu().numpy(), rarity.cpu().numpy())
