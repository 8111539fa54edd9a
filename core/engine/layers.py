"""The fast forms of Linear and of the GCN, SAGE, GraphConv, GIN and GAT convolutions."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from core.engine.attention import Attend
from core.engine.links import Aggregation
from core.engine.products import Constant, Weight
from core.engine.stages import (
    Aggregate,
    AggregateOntoOwn,
    Maxima,
    Project,
    ProjectWithRoot,
    Shift,
)
from core.engine.tape import Stage, run_stages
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

    def split(self) -> tuple[Weight | None, list[Stage]]:
        """The same as a plain product of the input, if it begins with one, and what follows."""
        return Weight(self.weight), [Shift(Constant(self.bias), self.relu)]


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
        weight, root = Weight(self.weight), Weight(self.root, self.bias)
        return [ProjectWithRoot(Aggregate(self.aggregation), weight, root, self.relu)]

    def split(self) -> tuple[Weight, list[Stage]]:
        bias = Constant(self.bias)
        if self.root is None:
            return Weight(self.weight), [Aggregate(self.aggregation, bias, self.relu)]
        both = Weight(torch.cat([self.weight, self.root], 1))
        return both, [AggregateOntoOwn(self.aggregation), Shift(bias, self.relu)]


@dataclass(frozen=True, kw_only=True)
class MaxPropagation(Affine):
    """relu(m W + x R + b), where m is the maximum of x over each node's neighbours."""

    root: Tensor

    def rescaled(self, gain: Tensor, offset: Tensor) -> Self:
        return replace(super().rescaled(gain, offset), root=self.root * gain)

    def stages(self) -> list[Stage]:
        weight, root = Weight(self.weight), Weight(self.root, self.bias)
        return [ProjectWithRoot(Maxima(), weight, root, self.relu)]

    def split(self) -> tuple[None, list[Stage]]:
        return None, self.stages()


@dataclass(frozen=True, kw_only=True)
class Attention(Affine):
    """GAT. Its scores are linear in x, so they come out of the same product as x W."""

    attend: Attend
    concat: bool  # or else the mean of the heads
    scores: Tensor  # [in, 2 * heads]: each head's source score, then each head's target score

    def rescaled(self, gain: Tensor, offset: Tensor) -> Self:
        spread = gain if self.concat else gain.repeat(self.attend.heads)
        return replace(self, weight=self.weight * spread, bias=self.bias * gain + offset)

    def stages(self) -> list[Stage]:
        weight, rest = self.split()
        return [Project(weight), *rest]

    def split(self) -> tuple[Weight, list[Stage]]:
        both = Weight(torch.cat([self.weight, self.scores], 1))
        if self.concat:
            return both, [self.attend, Shift(Constant(self.bias), self.relu)]
        mean = torch.eye(len(self.bias)).to(self.bias).repeat(self.attend.heads, 1)
        return both, [self.attend, Project(Weight(mean / self.attend.heads, self.bias), self.relu)]


class Chain:
    """Fast layers in a row, ready to run."""

    def __init__(self, layers: list[Affine]) -> None:
        self.hops = sum(type(layer) is not Affine for layer in layers)
        self.width = sum(len(layer.bias) for layer in layers)
        self.out_width = len(layers[-1].bias)
        first, later = layers[0], [stage for layer in layers[1:] for stage in layer.stages()]
        self.stages = first.stages() + later
        self._weight, rest = first.split()
        self._after_weight = rest + later
        self._narrows = first.weight.shape[0] > first.weight.shape[1]

    def __call__(self, x: Tensor | Features, batch: Any) -> Tensor:
        if isinstance(x, Tensor):
            if x.dim() == 2:
                return run_stages(self.stages, x, batch)
            return self(x.reshape(-1, x.shape[-1]), batch).view(*x.shape[:-1], -1)
        weight, stages = self.split(x.sparse)
        if weight is None:
            return run_stages(stages, x.dense(), batch)
        product = partial(run_stages, [Project(weight)], batch=None)
        return run_stages(stages, x.project(weight.tensor, product), batch)

    def split(self, sparse: bool) -> tuple[Weight | None, list[Stage]]:
        """The weight to take prompted features through first, if that pays, and the rest."""
        return (
            (self._weight, self._after_weight) if self._narrows or sparse else (None, self.stages)
        )
