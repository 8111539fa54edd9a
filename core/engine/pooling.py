"""The fast forms of global pooling: node rows [N, h] in, graph rows [G, h] out."""

from typing import Any

from torch import Tensor

from core.engine.batch import Batch
from core.engine.stages import run_stages


class Pool:
    def __call__(self, x: Tensor, batch: Batch) -> Tensor:
        if x.dim() == 2:
            return run_stages([self], x, batch)
        return self(x.reshape(len(x), -1), batch).view(-1, *x.shape[1:])

    def forward(self, x: Tensor, batch: Batch) -> tuple[Tensor, Any]:
        raise NotImplementedError

    def backward(self, gradient: Tensor, kept: Any) -> Tensor:
        raise NotImplementedError


class SumPool(Pool):
    def forward(self, x: Tensor, batch: Batch) -> tuple[Tensor, Any]:
        return batch.membership @ x, batch.membership

    def backward(self, gradient: Tensor, kept: Any) -> Tensor:
        return gradient.index_select(0, kept.pattern.rows)


class MeanPool(SumPool):
    def forward(self, x: Tensor, batch: Batch) -> tuple[Tensor, Any]:
        sizes = batch.ptr.diff().unsqueeze(1)
        return (batch.membership @ x).div_(sizes), (batch.membership, sizes)

    def backward(self, gradient: Tensor, kept: Any) -> Tensor:
        membership, sizes = kept
        return super().backward(gradient / sizes, membership)


class MaxPool(Pool):
    """As in PyG, nodes that tie for a maximum share its gradient."""

    def forward(self, x: Tensor, batch: Batch) -> tuple[Tensor, Any]:
        out = batch.membership.pattern.maxima(x)
        return out, (batch.membership, x, out)

    def backward(self, gradient: Tensor, kept: Any) -> Tensor:
        membership, x, out = kept
        owner = membership.pattern.rows
        winners = out.index_select(0, owner).eq_(x)
        return winners.mul_((gradient / (membership @ winners)).index_select(0, owner))
