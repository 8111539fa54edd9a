"""The fast forms of global pooling: node rows [N, h] in, graph rows [G, h] out."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from core.engine import pooling_kernels as kernels
from core.engine.batch import Batch
from core.engine.products import Array
from core.engine.sparse import Pattern
from core.engine.stages import Maxima
from core.engine.tape import run_stages


class Pool:
    def __call__(self, x: Tensor, batch: Batch) -> Tensor:
        if x.dim() == 2:
            return run_stages([self], x, batch)
        return self(x.reshape(len(x), -1), batch).view(-1, *x.shape[1:])

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Any]:
        raise NotImplementedError

    def backward(self, gradient: Array, kept: Any) -> Array:
        raise NotImplementedError


@dataclass(frozen=True)
class SumPool(Pool):
    mean: bool

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Any]:
        if not isinstance(x, Tensor):
            ptr = batch.ptr.numpy()
            return kernels.sums(x, ptr, self.mean), ptr
        return self._scaled(batch.membership @ x, batch), batch

    def backward(self, gradient: Array, kept: Any) -> Array:
        if not isinstance(gradient, Tensor):
            return kernels.sums_gradient(gradient, kept, self.mean)
        return self._scaled(gradient, kept).index_select(0, kept.membership.pattern.rows)

    def _scaled(self, rows: Tensor, batch: Batch) -> Tensor:
        return rows.div_(batch.ptr.diff().unsqueeze(1)) if self.mean else rows


class MaxPool(Maxima, Pool):
    def groups(self, batch: Batch) -> Pattern:
        return batch.membership.pattern
