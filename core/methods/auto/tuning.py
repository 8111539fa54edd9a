"""Gradient descent on a feature map, in steps that do not depend on the features' units."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from core.engine import Adam, Batch, Features
from core.methods.auto.sample import Sample
from core.methods.loop import fit
from core.prompts import InputPrompt
from ugprompt.prompts import FeatureMap

MOMENT_ROWS = 1024


class Tuning(InputPrompt):
    """After `start`, stretches each feature about its mean and moves it by some deviations."""

    def __init__(self, sample: Sample, start: FeatureMap) -> None:
        super().__init__()
        self.task, self.start = sample.task, start
        x = start.prompt(sample.model.features(sample.batch))
        rows = torch.randperm(x.shape[0])[:MOMENT_ROWS].to(sample.model.device)
        # torch.std_mean takes five times as long down the rows.
        self.mean = (values := x.rows(rows).dense()).mean(0)
        deviation = (values - self.mean).square_().mean(0).sqrt_()
        varied = deviation > 1e-5 * self.mean.abs()
        self.unit = deviation.where(varied, deviation[varied].median().nan_to_num(1))
        self.stretch = nn.Parameter(torch.zeros_like(self.mean))
        self.move = nn.Parameter(torch.zeros_like(self.mean))

    def prompt(self, x: Features) -> Features:
        gain, offset = self._line()
        return self.start.prompt(x).scaled(gain).shifted(offset)

    def size(self) -> Tensor:
        return self.stretch.abs().sum() + self.move.abs().sum()

    def descend(
        self,
        name: str,
        loss_of: Callable[[Batch, Tensor], Tensor],
        chosen: np.ndarray,
        steps: int,
        rate: float,
    ) -> FeatureMap:
        """From `start`, takes full-batch steps on the `chosen` items at a rate that falls to 0."""
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        optimizer, first = Adam(self.parameters(), rate), self.task.steps

        def step(batch: Batch, positions: Tensor) -> dict[str, Tensor]:
            optimizer.learning_rate = rate * (1 - (self.task.steps - first) / steps)
            optimizer.minimize(loss := loss_of(batch, positions))
            return {name: loss}

        state = nn.ModuleList([self, optimizer])
        fit(self.task, step, state, steps, len(chosen), chosen=chosen)
        return self.folded()

    @torch.no_grad()
    def folded(self) -> FeatureMap:
        gain, offset = self._line()
        folded = copy.deepcopy(self.start)
        folded.gain *= gain
        folded.offset.mul_(gain).add_(offset)
        folded.corrections *= gain[folded.columns, None]
        return folded

    def _line(self) -> tuple[Tensor, Tensor]:
        gain = self.stretch.exp()
        return gain, self.mean * (1 - gain) + self.move * self.unit
