"""The fast form of GATConv."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from core.engine.batch import Batch
from core.engine.dense import frozen_product
from core.engine.linear import Affine
from core.engine.links import Aggregation
from core.engine.sparse import Pattern, SparseMatrix
from ugprompt.prompts import Features


@dataclass(frozen=True, kw_only=True)
class Attention(Affine):
    """With h = x W, node i gets the sum over j of softmax_j(leaky_relu(s_j + t_i)) h_j.

    The scores s and t are linear in x, so their weights are multiplied out in advance.
    """

    aggregation: Aggregation
    scores: Tensor  # [in, 2 * heads]: each head's source score, then each head's target score
    slope: float
    concat: bool

    @property
    def heads(self) -> int:
        return self.scores.shape[1] // 2

    def rescaled(self, gain: Tensor, offset: Tensor) -> Self:
        spread = gain if self.concat else gain.repeat(self.heads)
        return replace(self, weight=self.weight * spread, bias=self.bias * gain + offset)

    def __call__(self, x: Tensor | Features, batch: Batch) -> Tensor:
        x = x if isinstance(x, Features) else Features(x)
        heads, size = self.heads, x.shape[0]
        h = x.project(self.weight, frozen_product)
        scores = x.project(self.scores, frozen_product).t().reshape(2, -1)
        adjacency = batch.adjacency(self.aggregation)
        if heads == 1:
            out = _Attend.apply(h, scores, adjacency, self.slope)
        else:  # each head works on a copy of the graph
            h = h.view(size, heads, -1).transpose(0, 1).reshape(heads * size, -1)
            out = _Attend.apply(h, scores, _copies(adjacency, heads), self.slope)
            out = out.view(heads, size, -1)
            out = out.transpose(0, 1).reshape(size, -1) if self.concat else out.mean(0)
        return self._finish(out)


def _copies(matrix: SparseMatrix, count: int) -> SparseMatrix:
    assert matrix.values is not None
    pattern, size = matrix.pattern, matrix.shape[0]
    copy = torch.arange(count, dtype=torch.int32, device=matrix.values.device)[:, None]
    ends = (pattern.starts[1:] + copy * len(matrix.values)).flatten()
    columns = (pattern.columns + copy * size).flatten()
    starts = torch.cat([pattern.starts[:1], ends])
    return SparseMatrix(Pattern(starts, columns, count * size), matrix.values.repeat(count))


class _Attend(torch.autograd.Function):
    """Written with sparse products alone, so that no tensor is [edges, width]."""

    @staticmethod
    def forward(
        context: Any, h: Tensor, scores: Tensor, adjacency: SparseMatrix, slope: float
    ) -> Tensor:
        h, pattern = h.detach(), adjacency.pattern
        source, target = scores.detach().unbind()
        raw = source.index_select(0, pattern.columns).add_(target.index_select(0, pattern.rows))
        logits = F.leaky_relu(raw, slope)
        peak = torch.full_like(source, -torch.inf)
        peak.scatter_reduce_(0, pattern.rows, logits, "amax")
        weights = logits.sub_(peak.index_select(0, pattern.rows)).exp_().mul_(adjacency.values)
        total = pattern.product(weights, h.new_ones(len(h), 1)).view(-1)
        weights.div_(total.index_select(0, pattern.rows))
        out = pattern.product(weights, h)
        context.save_for_backward(h, out)
        context.rest = pattern, weights, raw, slope
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        # Entry (i, j) has the gradient c_ij (g_i . h_j - g_i . out_i), with c the attention
        # weight times the leaky ReLU's slope. Its sums over i and over j are products with c.
        h, out = context.saved_tensors
        pattern, weights, raw, slope = context.rest
        c = SparseMatrix(
            pattern, torch.ops.aten.leaky_relu_backward.default(weights, raw, slope, False)
        )
        own = torch.linalg.vecdot(gradient, out)[:, None]
        source = torch.linalg.vecdot(h, c.transposed @ gradient) - (c.transposed @ own)[:, 0]
        target = torch.linalg.vecdot(gradient, c @ h) - (own * (c @ torch.ones_like(own)))[:, 0]
        through_h = SparseMatrix(pattern, weights).transposed @ gradient
        return through_h, torch.stack([source, target]), None, None
