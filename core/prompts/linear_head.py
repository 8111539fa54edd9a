import torch
from torch import Tensor, nn

from core.prompts.head import Head


class LinearHead(Head):
    """z W + b, which is added to the model's own logits where the head is `residual`.

    Training that sum from zero is the same as fine-tuning a linear head.
    """

    kind = "linear_head"

    def __init__(self, unit: str, width: int, classes: int, residual: bool) -> None:
        super().__init__(unit, width, classes, residual=residual)
        self.residual = residual
        self.weight = nn.Parameter(torch.zeros(width, classes))
        self.bias = nn.Parameter(torch.zeros(classes))

    def classify(self, embedding: Tensor, own_logits: Tensor | None) -> Tensor:
        logits = torch.addmm(self.bias, embedding, self.weight)
        return logits + own_logits if self.residual and own_logits is not None else logits
