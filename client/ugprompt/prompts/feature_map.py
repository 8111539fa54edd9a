from typing import Any

import torch
from torch import Tensor

from ugprompt.prompts.adapter import InputPrompt
from ugprompt.prompts.features import Features


class FeatureMap(InputPrompt):
    """Maps each feature by itself: x [N, d] -> x * gain + offset + correction(x).

    Only `columns` [r] have a correction. It runs straight between the points (knots, corrections),
    both [r, K], and stays level beyond them.
    """

    kind = "feature_map"
    gain: Tensor
    offset: Tensor
    columns: Tensor
    knots: Tensor
    corrections: Tensor

    def __init__(self, width: int, curves: int = 0, knots: int = 0) -> None:
        super().__init__()
        self.register_buffer("gain", torch.ones(width))
        self.register_buffer("offset", torch.zeros(width))
        self.register_buffer("columns", torch.zeros(curves, dtype=torch.long))
        self.register_buffer("knots", torch.zeros(curves, knots))
        self.register_buffer("corrections", torch.zeros(curves, knots))

    def settings(self) -> dict[str, Any]:
        return {"width": len(self.gain), "curves": len(self.columns), "knots": self.knots.shape[1]}

    def prompt(self, x: Features) -> Features:
        mapped = x.scaled(self.gain).shifted(self.offset)
        if not len(self.columns):
            return mapped
        every = torch.arange(len(self.gain), device=self.gain.device)
        picker = (self.columns[:, None] == every).float()
        return mapped.plus(self._correction(x.project(picker.t()).t().contiguous()).t(), picker)

    def _correction(self, values: Tensor) -> Tensor:
        right = torch.searchsorted(self.knots, values).clamp(1, self.knots.shape[1] - 1)
        start, end = self.knots.gather(1, right - 1), self.knots.gather(1, right)
        along = ((values - start) / (end - start).clamp(min=1e-30)).clamp(0, 1)
        return self.corrections.gather(1, right - 1).lerp(self.corrections.gather(1, right), along)
