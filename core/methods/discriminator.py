"""Keeps prompted graphs in distribution (UGPrompt, section 4.2)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from core.engine import Adam


class Discriminator(nn.Module):
    """A two-layer network d(z) that tells unprompted embeddings (1) from prompted ones (0)."""

    def __init__(self, width: int, learning_rate: float, device: torch.device) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(width, width).to(device), nn.Linear(width, 1).to(device)
        self._weights = list(self.parameters())
        self.optimizer = Adam(self._weights, learning_rate)

    def forward(self, z: Tensor) -> Tensor:
        hidden_weight, hidden_bias, weight, bias = self._weights
        return F.linear(F.linear(z, hidden_weight, hidden_bias).relu_(), weight, bias)

    def learn(self, plain: Tensor, prompted: Tensor) -> Tensor:
        """Takes one step on Eq. 5, and returns its value."""
        logits = self.forward(torch.cat([plain, prompted.detach()]))
        truth = torch.zeros_like(logits)
        truth[: len(plain)].fill_(1)
        loss = F.binary_cross_entropy_with_logits(logits, truth)
        self.optimizer.minimize(loss)
        return loss

    def loss(self, prompted: Tensor) -> Tensor:
        """Eq. 6."""
        return F.softplus(-self.forward(prompted)).mean()
