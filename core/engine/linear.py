"""The fast forms of Linear, GCNConv, SAGEConv, GraphConv and GINConv."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from core.engine.batch import Batch
from core.engine.dense import frozen_product, product
from core.engine.links import Aggregation
from core.engine.sparse import SparseMatrix
from ugprompt.prompts import Features


@dataclass(frozen=True, kw_only=True)
class Affine:
    """relu(x W + b), with W [in, out]. A layer's later batch norm and ReLU fold into it."""

    weight: Tensor
    bias: Tensor
    relu: bool = False

    @cached_property
    def transposed(self) -> Tensor:
        return self.weight.t().contiguous()

    def rescaled(self, gain: Tensor, offset: Tensor) -> Self:
        """The layer that gives output * gain + offset."""
        return replace(self, weight=self.weight * gain, bias=self.bias * gain + offset)

    def __call__(self, x: Tensor | Features, batch: Any) -> Tensor:
        if isinstance(x, Features):
            return self._finish(x.project(self.weight, frozen_product))
        if x.dim() != 2:
            return self._finish(x @ self.weight)
        return _Layer.apply(x, self, None) if x.requires_grad else self.dense(x, None)

    def dense(self, x: Tensor, adjacency: SparseMatrix | None) -> Tensor:
        """The output, outside autograd. A weight of twice x's width also reads x itself."""
        if adjacency is not None:
            own, x = x, adjacency @ x
            x = x if self.weight.shape[0] == x.shape[1] else torch.cat([x, own], 1)
        return product(x, self.weight, self.bias, self.relu)

    def _finish(self, out: Tensor) -> Tensor:
        out = out + self.bias
        return out.relu_() if self.relu else out


@dataclass(frozen=True, kw_only=True)
class Propagation(Affine):
    """relu(A x W + x R + b), with the adjacency A that `aggregation` describes.

    `weight` is W, or W on top of R.
    """

    aggregation: Aggregation

    def __call__(self, x: Tensor | Features, batch: Batch) -> Tensor:
        adjacency, width = batch.adjacency(self.aggregation), x.shape[1]
        # Aggregate on whichever side of the weight is narrower.
        if width > self.weight.shape[1] or (isinstance(x, Features) and x.sparse):
            x = x if isinstance(x, Features) else Features(x)
            out, *own = (x.project(part, frozen_product) for part in self.weight.split(width))
            return self._finish(adjacency @ out + own[0] if own else adjacency @ out)
        x = x.dense() if isinstance(x, Features) else x
        return _Layer.apply(x, self, adjacency) if x.requires_grad else self.dense(x, adjacency)


class _Layer(torch.autograd.Function):
    """A whole layer as one node of autograd's graph, which keeps only its output."""

    @staticmethod
    def forward(context: Any, x: Tensor, layer: Affine, adjacency: SparseMatrix | None) -> Tensor:
        out = layer.dense(x.detach(), adjacency)
        context.rest = layer, adjacency, x.shape[1]
        if layer.relu:
            context.save_for_backward(out)
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        layer, adjacency, width = context.rest
        if layer.relu:
            gradient = torch.ops.aten.threshold_backward.default(
                gradient, *context.saved_tensors, 0
            )
        gradient = product(gradient, layer.transposed)
        if adjacency is None:
            return gradient, None, None
        if gradient.shape[1] == width:
            return adjacency.transposed @ gradient, None, None
        return (adjacency.transposed @ gradient[:, :width]).add_(gradient[:, width:]), None, None
