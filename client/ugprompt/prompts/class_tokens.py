from typing import Any

import torch
from torch import nn

from ugprompt.prompts.adapter import InputPrompt
from ugprompt.prompts.features import Features


class ClassTokenPrompt(InputPrompt):
    """UGPrompt's Eq. 1 with one token a class, and keys apart from tokens. It starts as identity.

    x [N, d] -> x + softmax(x K + b) T, with keys K [d, n], bias b [n] and tokens T [n, d].
    """

    kind = "class_tokens"

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.keys = nn.Parameter(torch.zeros(width, count))
        self.bias = nn.Parameter(torch.zeros(count))
        self.tokens = nn.Parameter(torch.zeros(count, width))

    def settings(self) -> dict[str, Any]:
        return {"width": self.tokens.shape[1], "count": self.tokens.shape[0]}

    def prompt(self, x: Features) -> Features:
        return x.plus((x.project(self.keys) + self.bias).softmax(1), self.tokens)
