"""The fast forms of Linear, GCNConv, SAGEConv, GraphConv and GINConv."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from core.engine.batch import Batch
from core.engine.links import Aggregation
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

    def __call__(self, x: Tensor | Features, batch: Batch | None) -> Tensor:
        if isinstance(x, Features):
            return self._activate(x.project(self.weight).add_(self.bias))
        if x.dim() != 2:
            return self._activate(x @ self.weight + self.bias)
        return self._activate(torch.addmm(self.bias, x, self.weight))

    def _activate(self, out: Tensor) -> Tensor:
        return out.relu_() if self.relu else out


@dataclass(frozen=True, kw_only=True)
class Propagation(Affine):
    """relu(A x W + x R + b), with the adjacency A that `aggregation` describes."""

    aggregation: Aggregation
    root: Tensor | None = None

    def rescaled(self, gain: Tensor, offset: Tensor) -> Self:
        root = None if self.root is None else self.root * gain
        return replace(super().rescaled(gain, offset), root=root)

    def __call__(self, x: Tensor | Features, batch: Batch | None) -> Tensor:
        assert batch is not None
        adjacency = batch.adjacency(self.aggregation)
        x = x if isinstance(x, Features) else Features(x)
        # Aggregate on whichever side of the weight is narrower.
        if x.sparse or self.weight.shape[0] > self.weight.shape[1]:
            out = (adjacency @ x.project(self.weight)).add_(self.bias)
            if self.root is not None:
                out.add_(x.project(self.root))
        else:
            dense = x.dense()
            out = torch.addmm(self.bias, adjacency @ dense, self.weight)
            if self.root is not None:
                out.addmm_(dense, self.root)
        return self._activate(out)
