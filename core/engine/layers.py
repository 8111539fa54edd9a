"""The fast forms of Linear and of the GCN, SAGE, GraphConv, GIN and GAT convolutions."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from core.engine.attention import Attend
from core.engine.dense import Weight
from core.engine.links import Aggregation
from core.engine.stages import (
    Aggregate,
    AggregateBesideOwn,
    AggregateOntoOwn,
    Project,
    Shift,
    Stage,
    run_stages,
)
from ugprompt.prompts import Features


@dataclass(frozen=True, kw_only=True)
class Affine:
    """relu(x W + b), with W [in, out]. A layer's later batch norm and ReLU fold into it."""

    weight: Tensor
    bias: Tensor
    relu: bool = False

    def rescaled(self, gain: Tensor, offset: Tensor) -> Self:
        """The layer that gives output * gain + offset."""
        return replace(self, weight=self.weight * gain, bias=self.bias * gain + offset)

    def stages(self) -> list[Stage]:
        return [Project(Weight(self.weight, self.bias), self.relu)]

    def split(self) -> tuple[Weight, list[Stage]]:
        """The same as a plain product of the input, and the stages after it."""
        return Weight(self.weight), [Shift(self.bias, self.relu)]


@dataclass(frozen=True, kw_only=True)
class Propagation(Affine):
    """relu(A x W + x R + b), with the adjacency A that `aggregation` describes."""

    aggregation: Aggregation
    root: Tensor | None = None

    def rescaled(self, gain: Tensor, offset: Tensor) -> Self:
        root = None if self.root is None else self.root * gain
        return replace(super().rescaled(gain, offset), root=root)

    def stages(self) -> list[Stage]:
        # Aggregate on whichever side of the weight is narrower.
        if self.weight.shape[0] > self.weight.shape[1]:
            weight, rest = self.split()
            return [Project(weight), *rest]
        if self.root is None:
            return [Aggregate(self.aggregation), *super().stages()]
        both = Weight(torch.cat([self.weight, self.root]), self.bias)
        return [AggregateBesideOwn(self.aggregation), Project(both, self.relu)]

    def split(self) -> tuple[Weight, list[Stage]]:
        weight, rest = super().split()
        if self.root is None:
            return weight, [Aggregate(self.aggregation), *rest]
        both = Weight(torch.cat([self.weight, self.root], 1))
        return both, [AggregateOntoOwn(self.aggregation), *rest]


@dataclass(frozen=True, kw_only=True)
class Attention(Affine):
    """GAT. Its scores are linear in x, so they come out of the same product as x W."""

    attend: Attend
    scores: Tensor  # [in, 2 * heads]: each head's source score, then each head's target score

    def rescaled(self, gain: Tensor, offset: Tensor) -> Self:
        spread = gain if self.attend.concat else gain.repeat(self.attend.heads)
        return replace(self, weight=self.weight * spread, bias=self.bias * gain + offset)

    def stages(self) -> list[Stage]:
        weight, rest = self.split()
        return [Project(weight), *rest]

    def split(self) -> tuple[Weight, list[Stage]]:
        both = Weight(torch.cat([self.weight, self.scores], 1))
        return both, [self.attend, Shift(self.bias, self.relu)]


class Chain:
    """Fast layers in a row, ready to run."""

    def __init__(self, layers: list[Affine]) -> None:
        self.hops = sum(type(layer) is not Affine for layer in layers)
        self.width = sum(len(layer.bias) for layer in layers)
        first, later = layers[0], [stage for layer in layers[1:] for stage in layer.stages()]
        self._stages = first.stages() + later
        self._weight, rest = first.split()
        self._after_weight = rest + later
        self._narrows = first.weight.shape[0] > first.weight.shape[1]

    def __call__(self, x: Tensor | Features, batch: Any) -> Tensor:
        if isinstance(x, Tensor):
            if x.dim() == 2:
                return run_stages(self._stages, x, batch)
            return self(x.reshape(-1, x.shape[-1]), batch).view(*x.shape[:-1], -1)
        if not (self._narrows or x.sparse):
            return run_stages(self._stages, x.dense(), batch)
        projected = x.project(self._weight.matrix, self._project)
        return run_stages(self._after_weight, projected, batch)

    def _project(self, x: Tensor) -> Tensor:
        return run_stages([Project(self._weight)], x, None)
