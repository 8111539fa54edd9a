"""UGPrompt's objective (Eq. 3 to 8). A call also takes the discriminator's own step."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from core.engine import Adam, Output
from core.methods import objective_kernels as kernels

KERNEL_ITEMS = 256


class Descent(NamedTuple):
    """The losses by name, and where the backward pass of their total starts."""

    losses: dict[str, Tensor]
    outputs: list[Tensor]
    gradients: list[Tensor] | None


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

    def forward(self, strong: Output, weak: Tensor, labels: Tensor, weights: np.ndarray) -> Descent:
        """`weak` is z_a. Each row of `labels` [kinds, items] has one of `weights`; -1 is none."""
        if weak.is_cpu and weak.shape[0] <= KERNEL_ITEMS:
            return self._by_kernels(strong, weak, labels, weights)
        log_scores = strong.logits.log_softmax(1)  # Eq. 2
        errors = [F.nll_loss(log_scores, row, ignore_index=-1, reduction="sum") for row in labels]
        consistency = sum(w * e for w, e in zip(weights.tolist(), errors, strict=True)) / len(weak)
        shares = log_scores.exp().mean(0)
        diversity = shares.dot((shares + 1e-12).log())  # Eq. 4
        total = consistency + self.diversity * diversity
        losses = {"consistency": consistency, "diversity": diversity}
        if self.adversarial:
            plain, prompted = map(self.discriminator, (weak, strong.embedding.detach()))
            losses["discriminator"] = F.softplus(torch.cat([-plain, prompted])).mean()  # Eq. 5
            self.optimizer.minimize(losses["discriminator"])
            losses["adversarial"] = F.softplus(-self.discriminator(strong.embedding)).mean()
            total = total + self.adversarial * losses["adversarial"]  # Eq. 6 and 7
        return Descent({"total": total, **losses}, [total], None)

    def _by_kernels(
        self, strong: Output, weak: Tensor, labels: Tensor, weights: np.ndarray
    ) -> Descent:
        logits, z = (
            part.detach().contiguous().numpy() for part in (strong.logits, strong.embedding)
        )
        consistency, diversity, of_logits = kernels.class_gradient(
            logits, labels.numpy(), weights, self.diversity
        )
        total = consistency + self.diversity * diversity
        losses = {"total": total, "consistency": consistency, "diversity": diversity}
        outputs, gradients = [strong.logits], [of_logits]
        if self.adversarial:
            loss, of_weights = kernels.discriminator_gradients(weak.numpy(), z, *self._arrays)
            self.optimizer.step(map(torch.from_numpy, of_weights))
            adversarial, of_z = kernels.adversarial_gradient(z, self.adversarial, *self._arrays)
            total += self.adversarial * adversarial
            losses |= {"total": total, "discriminator": loss, "adversarial": adversarial}
            outputs, gradients = [*outputs, strong.embedding], [*gradients, of_z]
        values = torch.from_numpy(np.array(list(losses.values()), np.float32)).unbind()
        named = dict(zip(losses, values, strict=True))
        return Descent(named, outputs, list(map(torch.from_numpy, gradients)))
