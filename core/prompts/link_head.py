import torch
import torch.nn.functional as F
from torch import Tensor, nn

from core.prompts.head import Head


class LinkHead(Head):
    """GraphPrompt's link score: the logit of a link is a cos(s_u, s_v) + b.

    s is the sum over a node's 1-hop subgraph. a and b only calibrate the similarity.
    """

    kind = "link_head"
    with_neighbours = True
    margin = 1

    def __init__(self, unit: str, width: int, classes: int) -> None:
        super().__init__(unit, width, classes)
        self.slope = nn.Parameter(torch.ones(()))
        self.bias = nn.Parameter(torch.zeros(()))

    def join(self, first: Tensor, second: Tensor) -> Tensor:
        return F.normalize(first) * F.normalize(second)

    def classify(self, embedding: Tensor, own_logits: Tensor | None) -> Tensor:
        return F.pad(self.slope * embedding.sum(1, keepdim=True) + self.bias, (1, 0))
