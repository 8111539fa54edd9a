"""The fast forms of global pooling: node rows [N, h] in, graph rows [G, h] out."""

from typing import Any

import torch
from torch import Tensor

from core.engine.batch import Batch


def sum_pool(x: Tensor, batch: Batch) -> Tensor:
    return _SumPool.apply(x, batch) if x.requires_grad else batch.membership @ x


def mean_pool(x: Tensor, batch: Batch) -> Tensor:
    return sum_pool(x, batch) / batch.ptr.diff().unsqueeze(1)


def max_pool(x: Tensor, batch: Batch) -> Tensor:
    return _MaxPool.apply(x, batch)


class _SumPool(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, batch: Batch) -> Tensor:
        context.owner = batch.membership.pattern.rows
        return batch.membership @ x.detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient.index_select(0, context.owner), None


class _MaxPool(torch.autograd.Function):
    """As in PyG, nodes that tie for a maximum share its gradient."""

    @staticmethod
    def forward(context: Any, x: Tensor, batch: Batch) -> Tensor:
        x, pattern = x.detach().contiguous(), batch.membership.pattern
        out = torch.embedding_bag(x, pattern.columns, pattern.starts, False, 2, False, None, True)[
            0
        ]
        context.save_for_backward(x, out)
        context.membership = batch.membership
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (x, out), membership = context.saved_tensors, context.membership
        owner = membership.pattern.rows
        winners = out.index_select(0, owner).eq_(x)
        return winners.mul_((gradient / (membership @ winners)).index_select(0, owner)), None
