"""The edges of a batch, and the adjacency matrices that layers make of them."""

from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from core.engine.kernels import on_one_core
from core.engine.link_kernels import normalize, weighted_rows
from core.engine.sparse import Pattern, SparseMatrix


class Aggregation(NamedTuple):
    """How a layer weighs the messages that reach a node."""

    norm: Literal["sum", "mean", "symmetric"]
    weighted: bool = False  # by edge_weight
    one_loop: bool = False  # exactly one self loop a node, in place of those listed
    own_weight: float = 0.0  # of the node's own features, on top of any self loops


GCN = Aggregation("symmetric", one_loop=True)


class Links:
    def __init__(
        self, index: Tensor, size: int, attr: Tensor | None = None, weight: Tensor | None = None
    ) -> None:
        self.size = size
        self._edges = index, attr, weight
        self._matrices: dict[Aggregation, SparseMatrix] = {}

    def edges(self) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """edge_index, edge_attr and edge_weight."""
        return self._edges

    @cached_property
    def derived(self) -> dict[Any, Any]:
        """What recorded layers have made of these edges."""
        return {}

    def edges_at(self, kept: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """`edges`, of those at the positions `kept`."""
        index, attr, weight = self.edges()
        attr, weight = (
            None if part is None else part.index_select(0, kept) for part in (attr, weight)
        )
        return index.gather(1, kept.expand(2, -1)), attr, weight

    def adjacency(self, aggregation: Aggregation) -> SparseMatrix:
        """[target, source], so that its product with node features aggregates them."""
        if aggregation not in self._matrices:
            self._matrices[aggregation] = self._normalize(aggregation)
        return self._matrices[aggregation]

    def _normalize(self, aggregation: Aggregation) -> SparseMatrix:
        index, _, weight = self.edges()
        way = self._by_kernels if on_one_core(index) else self._by_torch
        return way(index, weight if aggregation.weighted else None, aggregation)

    def _by_kernels(
        self, index: Tensor, weight: Tensor | None, aggregation: Aggregation
    ) -> SparseMatrix:
        weights = np.empty(0, np.float32) if weight is None else weight.contiguous().numpy()
        loops = aggregation.one_loop, aggregation.own_weight
        arrays = weighted_rows(index.numpy(), weights, self.size, *loops)
        starts, columns, values = map(torch.from_numpy, arrays)
        matrix = SparseMatrix(Pattern(starts, columns, self.size), values)
        if aggregation.norm != "sum":
            normalize(*arrays, matrix.pattern.rows.numpy(), aggregation.norm == "symmetric")
        return matrix

    def _by_torch(
        self, index: Tensor, weight: Tensor | None, aggregation: Aggregation
    ) -> SparseMatrix:
        # Unwanted entries get weight 0 rather than going, as a CUDA graph needs fixed shapes.
        index, size, device = index.int(), self.size, index.device
        values = torch.ones(index.shape[1], device=device) if weight is None else weight
        if aggregation.one_loop or aggregation.own_weight:
            own = values.new_full((size,), aggregation.own_weight or 1.0)
            if aggregation.one_loop:
                source, target = index.unbind()
                loops = source == target
                own = own if weight is None else _loop_weights(source, loops, weight, size)
                values = values.masked_fill(loops, 0)
            nodes = torch.arange(size, dtype=torch.int32, device=device)
            index, values = torch.cat([index, nodes.expand(2, size)], 1), torch.cat([values, own])
        source, target = index.unbind()
        if aggregation.norm == "symmetric":
            degree = values.new_zeros(size).index_add_(0, target, values)
            scale = degree.rsqrt_().nan_to_num_(posinf=0.0)
            values = scale.index_select(0, source).mul_(values).mul_(scale.index_select(0, target))
        elif aggregation.norm == "mean":
            degree = values.new_zeros(size).index_add_(0, target, torch.ones_like(values))
            values = values / degree.index_select(0, target)
        return SparseMatrix.of(target, source, values, (size, size))


def _loop_weights(source: Tensor, loops: Tensor, weight: Tensor, size: int) -> Tensor:
    """As in PyG, a node keeps the weight of its last listed self loop, or else gets 1."""
    edges = torch.arange(len(weight), device=weight.device).masked_fill(~loops, -1)
    last = edges.new_full((size,), -1).scatter_reduce_(0, source.long(), edges, "amax")
    return torch.cat([weight, weight.new_ones(1)])[last]
