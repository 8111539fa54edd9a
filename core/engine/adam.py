"""Adam without torch.optim's bookkeeping, which costs as much as a small model's forward pass."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Adam(nn.Module):
    """Its moments are buffers, so a job's saved state includes them."""

    def __init__(
        self, parameters: Iterable[Tensor], learning_rate: float, weight_decay: float = 0.0
    ) -> None:
        super().__init__()
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self._weights = list(parameters)
        self._means = [torch.zeros_like(weight) for weight in self._weights]
        self._squares = [torch.zeros_like(weight) for weight in self._weights]
        self._steps = torch.zeros((), device=self._weights[0].device)
        for index, buffer in enumerate([self._steps, *self._means, *self._squares]):
            self.register_buffer(f"state{index}", buffer)

    def minimize(self, loss: Tensor) -> None:
        self.step(torch.autograd.grad(loss, self._weights, materialize_grads=True))

    @torch.no_grad()
    def step(self, gradients: Iterable[Tensor]) -> None:
        self._steps.add_(1)
        torch._fused_adam_(
            self._weights,
            [gradient.contiguous() for gradient in gradients],
            self._means,
            self._squares,
            [],
            [self._steps] * len(self._weights),
            lr=self.learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
