"""Runs stages in a row, and a gradient back through them."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from core.engine.batch import Batch
from core.engine.kernels import uses_kernels
from core.engine.products import Array


class Stage(Protocol):
    def forward(self, x: Array, batch: Batch) -> tuple[Array, Any]:
        """The output, and what `backward` needs."""

    def backward(self, gradient: Array, kept: Any) -> Array:
        """The gradient of the input. It may write into `gradient`."""


class Tape:
    """One pass through the stages, and what it takes to go back."""

    def __init__(self, stages: Sequence[Stage], x: Array, batch: Batch) -> None:
        self._kept = []
        for stage in stages:
            x, kept = stage.forward(x, batch)
            self._kept.append((stage, kept))
        self.out = x

    def backward(self, gradient: Array) -> Array:
        """It may write into `gradient`."""
        for stage, kept in reversed(self._kept):
            gradient = stage.backward(gradient, kept)
        return gradient


def run_stages(stages: Sequence[Stage], x: Tensor, batch: Any) -> Tensor:
    if x.requires_grad:
        return _Stages.apply(x, stages, batch)
    value = _array(x)
    for stage in stages:
        value = stage.forward(value, batch)[0]
    return _tensor(value)


class _Stages(torch.autograd.Function):
    """Many stages as one node of autograd's graph. On small graphs, nodes cost more than sums."""

    @staticmethod
    def forward(context: Any, x: Tensor, stages: Sequence[Stage], batch: Batch) -> Tensor:
        context.tape = Tape(stages, _array(x.detach()), batch)
        # The tape holds its output, so returning that itself would make a cycle.
        return _tensor(context.tape.out).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        gradient = gradient.clone(memory_format=torch.contiguous_format)
        own = gradient if isinstance(context.tape.out, Tensor) else gradient.numpy()
        return _tensor(context.tape.backward(own)), None, None


def _array(x: Tensor) -> Array:
    return x.contiguous().numpy() if uses_kernels(x) else x


def _tensor(x: Array) -> Tensor:
    return x if isinstance(x, Tensor) else torch.from_numpy(x)
