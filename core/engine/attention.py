"""GAT's attention. No tensor in it is [edges, width]."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from core.engine.attention_kernels import add_score_gradients, logits
from core.engine.batch import Batch
from core.engine.edge_kernels import send, send_gradients
from core.engine.links import Aggregation
from core.engine.product_kernels import NO_FLOOR
from core.engine.products import Array
from core.engine.softmax import softmax_by, through_softmax
from core.engine.sparse import Pattern, SparseMatrix

Backward = Callable[[Array], Array]


@dataclass(frozen=True)
class Attend:
    """[h, s, t] -> for node i, the sum over j of softmax_j(leaky_relu(s_j + t_i)) h_j."""

    aggregation: Aggregation
    heads: int
    slope: float

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Any]:
        way = self._by_products if isinstance(x, Tensor) else self._by_kernels
        return way(x, batch.adjacency(self.aggregation))

    def backward(self, gradient: Array, kept: Any) -> Array:
        return kept(gradient)

    def _by_kernels(self, x: np.ndarray, adjacency: SparseMatrix) -> tuple[Array, Backward]:
        size, split = adjacency.shape[0], x.shape[1] - 2 * self.heads
        if len(x) != size:
            raise RuntimeError("attention takes one row for each node")
        (_, source, present), target = adjacency.arrays, adjacency.pattern.rows.numpy()
        edges = x, source, target
        weights = softmax_by(logits(*edges, self.slope, present, self.heads), target, size)
        messages = *edges, x[:0], NO_FLOOR, weights

        def backward(gradient: np.ndarray) -> np.ndarray:
            of_x, of_weights = send_gradients(*messages, gradient)
            of_logits = through_softmax(of_weights, weights, target, size)
            add_score_gradients(*edges, self.slope, of_logits, of_x)
            return of_x

        return send(*messages, size, split), backward

    def _by_products(self, x: Tensor, adjacency: SparseMatrix) -> tuple[Tensor, Backward]:
        """Each head works on a copy of the graph."""
        adjacency = _copies(adjacency, self.heads)
        assert adjacency.values is not None
        pattern, split = adjacency.pattern, x.shape[1] - 2 * self.heads
        h, (source, target) = self._by_head(x[:, :split]), x[:, split:].t().reshape(2, -1).unbind()
        raw = source.index_select(0, pattern.columns).add_(target.index_select(0, pattern.rows))
        leaky = F.leaky_relu(raw, self.slope)
        peak = torch.full_like(source, -torch.inf).scatter_reduce_(0, pattern.rows, leaky, "amax")
        weights = leaky.sub_(peak.index_select(0, pattern.rows)).exp_().mul_(adjacency.values)
        weights.div_(pattern.row_sums(weights).index_select(0, pattern.rows))
        out = self._by_node(pattern.product(weights, h))
        return out, partial(self._gradient, pattern, h, raw, weights)

    def _gradient(
        self, pattern: Pattern, h: Tensor, raw: Tensor, weights: Tensor, gradient: Tensor
    ) -> Tensor:
        size, gradient = len(gradient), self._by_head(gradient)
        weighted = pattern.entry_dots(gradient, h).mul_(weights)
        weighted -= pattern.row_sums(weighted).index_select(0, pattern.rows).mul_(weights)
        of_raw = torch.ops.aten.leaky_relu_backward.default(weighted, raw, self.slope, False)
        transposed, order = pattern.transposed
        of_h = transposed.product(weights.index_select(0, order), gradient)
        of_scores = [transposed.row_sums(of_raw.index_select(0, order)), pattern.row_sums(of_raw)]
        return torch.cat([self._by_node(of_h), torch.cat(of_scores).view(-1, size).t()], 1)

    def _by_head(self, x: Tensor) -> Tensor:
        """[nodes, heads * width] -> [heads * nodes, width]"""
        return x.unflatten(1, (self.heads, -1)).transpose(0, 1).flatten(0, 1).contiguous()

    def _by_node(self, x: Tensor) -> Tensor:
        return x if self.heads == 1 else torch.cat(x.chunk(self.heads), 1)


def _copies(matrix: SparseMatrix, count: int) -> SparseMatrix:
    if count == 1:
        return matrix
    assert matrix.values is not None
    pattern, size = matrix.pattern, matrix.shape[0]
    copy = torch.arange(count, dtype=torch.int32, device=matrix.values.device)[:, None]
    ends = (pattern.starts[1:] + copy * len(matrix.values)).flatten()
    columns = (pattern.columns + copy * size).flatten()
    starts = torch.cat([pattern.starts[:1], ends])
    return SparseMatrix(Pattern(starts, columns, count * size), matrix.values.repeat(count))
