"""UGPrompt's objective (Eq. 3 to 8). A call also takes the discriminator's own step."""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from core.engine import Adam
from core.engine.kernels import uses_kernels
from core.engine.line import Pass
from core.methods import objective_kernels as kernels
from core.methods.loop import Losses


class Descent(NamedTuple):
    """The losses by name, and the gradients of their total."""

    losses: Losses
    of_embedding: Tensor
    of_logits: Tensor


class Objective(nn.Module):
    """Its discriminator d(z) tells unprompted embeddings (1) from prompted ones (0)."""

    def __init__(
        self, width: int, rate: float, diversity: float, adversarial: float, device: torch.device
    ) -> None:
        super().__init__()
        self.diversity, self.adversarial = diversity, adversarial
        layers = nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
        self.discriminator = nn.Sequential(*layers).to(device)
        weights = list(self.discriminator.parameters())
        self.optimizer = Adam(weights, rate)
        self._arrays = [weight.detach().numpy() for weight in weights if weight.is_cpu]

    def forward(self, strong: Pass, weak: Tensor, labels: Tensor, weights: np.ndarray) -> Descent:
        """`weak` is z_a. Each row of `labels` [kinds, items] has one of `weights`; -1 is none."""
        if uses_kernels(weak):
            return self._by_kernels(strong, weak, labels, weights)
        z, logits = (part.detach().requires_grad_() for part in (strong.embedding, strong.logits))
        log_scores = logits.log_softmax(1)  # Eq. 2
        errors = [F.nll_loss(log_scores, row, ignore_index=-1, reduction="sum") for row in labels]
        consistency = sum(w * e for w, e in zip(weights.tolist(), errors, strict=True)) / len(weak)
        shares = log_scores.exp().mean(0)
        diversity = shares.dot((shares + 1e-12).log())  # Eq. 4
        total = consistency + self.diversity * diversity
        losses: dict[str, Any] = {"consistency": consistency, "diversity": diversity}
        if self.adversarial:
            plain, prompted = map(self.discriminator, (weak, strong.embedding))
            losses["discriminator"] = F.softplus(torch.cat([-plain, prompted])).mean()  # Eq. 5
            self.optimizer.minimize(losses["discriminator"])
            losses["adversarial"] = F.softplus(-self.discriminator(z)).mean()
            total = total + self.adversarial * losses["adversarial"]  # Eq. 6 and 7
        gradients = torch.autograd.grad(total, (z, logits), materialize_grads=True)
        return Descent({"total": total, **losses}, *gradients)

    def _by_kernels(
        self, strong: Pass, weak: Tensor, labels: Tensor, weights: np.ndarray
    ) -> Descent:
        z, logits = strong.embedding.contiguous().numpy(), strong.logits.contiguous().numpy()
        consistency, diversity, of_logits = kernels.class_gradient(
            logits, labels.numpy(), weights, self.diversity
        )
        total = consistency + self.diversity * diversity
        losses = {"total": total, "consistency": consistency, "diversity": diversity}
        if self.adversarial:
            loss, of_weights = kernels.discriminator_gradients(weak.numpy(), z, *self._arrays)
            self.optimizer.step(map(torch.from_numpy, of_weights))
            adversarial, of_z = kernels.adversarial_gradient(z, self.adversarial, *self._arrays)
            total += self.adversarial * adversarial
            losses |= {"total": total, "discriminator": loss, "adversarial": adversarial}
        else:
            of_z = np.zeros_like(z)
        return Descent(losses, torch.from_numpy(of_z), torch.from_numpy(of_logits))
