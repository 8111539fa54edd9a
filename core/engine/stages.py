"""The small operations that fast layers are made of, each with its gradient written out.

The weights are frozen, so a stage needs only the gradient of its input, and keeps little for it.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from core.engine.batch import Batch
from core.engine.dense import Weight
from core.engine.links import Aggregation


class Stage(Protocol):
    def forward(self, x: Tensor, batch: Batch) -> tuple[Tensor, Any]:
        """The output, and what `backward` needs."""

    def backward(self, gradient: Tensor, kept: Any) -> Tensor:
        """The gradient of the input. It may write into `gradient`."""


def _through_relu(gradient: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return gradient
    return torch.ops.aten.threshold_backward.grad_input(gradient, out, 0, grad_input=gradient)


@dataclass(frozen=True)
class Project:
    """relu(x W + b)"""

    weight: Weight
    relu: bool = False

    def forward(self, x: Tensor, batch: Batch) -> tuple[Tensor, Any]:
        out = self.weight.apply(x, self.relu)
        return out, out if self.relu else None

    def backward(self, gradient: Tensor, kept: Any) -> Tensor:
        return self.weight.transposed.apply(_through_relu(gradient, kept))


@dataclass(frozen=True)
class Shift:
    """relu(x + b)"""

    bias: Tensor
    relu: bool

    def forward(self, x: Tensor, batch: Batch) -> tuple[Tensor, Any]:
        out = x + self.bias
        return (out.relu_(), out) if self.relu else (out, None)

    def backward(self, gradient: Tensor, kept: Any) -> Tensor:
        return _through_relu(gradient, kept)


@dataclass(frozen=True)
class Aggregate:
    """A x"""

    aggregation: Aggregation

    def forward(self, x: Tensor, batch: Batch) -> tuple[Tensor, Any]:
        adjacency = batch.adjacency(self.aggregation)
        return adjacency @ x, adjacency

    def backward(self, gradient: Tensor, kept: Any) -> Tensor:
        return kept.transposed @ gradient


class AggregateBesideOwn(Aggregate):
    """x -> [A x, x]"""

    def forward(self, x: Tensor, batch: Batch) -> tuple[Tensor, Any]:
        adjacency = batch.adjacency(self.aggregation)
        return torch.cat([adjacency @ x, x], 1), adjacency

    def backward(self, gradient: Tensor, kept: Any) -> Tensor:
        sent, own = gradient.chunk(2, 1)
        return (kept.transposed @ sent).add_(own)


class AggregateOntoOwn(Aggregate):
    """[u, v] -> A u + v"""

    def forward(self, x: Tensor, batch: Batch) -> tuple[Tensor, Any]:
        adjacency, (sent, own) = batch.adjacency(self.aggregation), x.chunk(2, 1)
        return (adjacency @ sent).add_(own), adjacency

    def backward(self, gradient: Tensor, kept: Any) -> Tensor:
        return torch.cat([kept.transposed @ gradient, gradient], 1)


def run_stages(stages: list[Stage], x: Tensor, batch: Any) -> Tensor:
    if x.requires_grad:
        return _Stages.apply(x, stages, batch)
    for stage in stages:
        x = stage.forward(x, batch)[0]
    return x


class _Stages(torch.autograd.Function):
    """Many stages as one node of autograd's graph. On small graphs, nodes cost more than sums."""

    @staticmethod
    def forward(context: Any, x: Tensor, stages: list[Stage], batch: Batch) -> Tensor:
        x, context.tape = x.detach(), []
        for stage in stages:
            x, kept = stage.forward(x, batch)
            context.tape.append((stage, kept))
        # The tape may hold x, so returning x itself would make a cycle that is never freed.
        return x.detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        gradient = gradient.clone(memory_format=torch.contiguous_format)
        for stage, kept in reversed(context.tape):
            gradient = stage.backward(gradient, kept)
        return gradient, None, None
