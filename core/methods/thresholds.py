"""Which pseudo-labels are confident enough to learn from (UGPrompt, A.3.3)."""

import torch
from torch import Tensor, nn


class FixedThreshold(nn.Module):
    """As in FixMatch."""

    def __init__(self, threshold: float) -> None:
        super().__init__()
        self.threshold = threshold

    def forward(self, confidence: Tensor, labels: Tensor, positions: Tensor) -> Tensor:
        return confidence > self.threshold


class ClassWiseThreshold(nn.Module):
    """As in FlexMatch: class c's threshold is tau n_c / max(max n, u).

    n_c items were of class c when they were last predicted with confidence tau; u never were.
    """

    def __init__(self, threshold: float, items: int, classes: int) -> None:
        super().__init__()
        self.threshold = threshold
        # The class after the last stands for "never confident".
        self.remembered = nn.Buffer(torch.full((items,), classes))
        self.counts = nn.Buffer(torch.tensor([0] * classes + [items]))

    def forward(self, confidence: Tensor, labels: Tensor, positions: Tensor) -> Tensor:
        confident = confidence > self.threshold * self.counts[labels] / self.counts.max()
        before = self.remembered[positions]
        after = torch.where(confidence >= self.threshold, labels, before)
        self.remembered.index_copy_(0, positions, after)
        one = torch.ones_like(after)
        self.counts.index_add_(0, after, one).index_add_(0, before, one, alpha=-1)
        return confident
