from typing import Any

import torch
from torch import nn

from ugprompt.prompts.adapter import InputPrompt
from ugprompt.prompts.features import Features


class TokenPrompt(InputPrompt):
    """Adds to each node an attention-weighted mix of learned tokens (UGPrompt, Eq. 1).

    x [N, d] -> x + softmax(x T^T) T, with tokens T [n, d].
    """

    kind = "tokens"

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.tokens = nn.Parameter(nn.init.kaiming_uniform_(torch.empty(count, width)))

    def settings(self) -> dict[str, Any]:
        return {"width": self.tokens.shape[1], "count": self.tokens.shape[0]}

    def prompt(self, x: Features) -> Features:
        return x.plus(x.project(self.tokens.t()).softmax(1), self.tokens)
