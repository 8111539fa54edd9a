from typing import Any

import torch
from torch import nn

from ugprompt.prompts.adapter import InputPrompt
from ugprompt.prompts.features import Features


class OffsetPrompt(InputPrompt):
    """Adds one learned vector to every node (GPF): x [N, d] -> x + p."""

    kind = "offset"

    def __init__(self, width: int) -> None:
        super().__init__()
        self.offset = nn.Parameter(torch.zeros(width))

    def settings(self) -> dict[str, Any]:
        return {"width": len(self.offset)}

    def prompt(self, x: Features) -> Features:
        return x.shifted(self.offset)
