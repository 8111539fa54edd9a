"""Graphs on the device, as the model takes them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from core.engine.links import Aggregation, Links
from core.engine.sparse import Pattern, SparseMatrix
from core.graphs import Graphs
from ugprompt.prompts import Features


def to_tensor(array: np.ndarray | None, device: torch.device) -> Tensor | None:
    return None if array is None else torch.from_numpy(array).to(device)


def features_of(graphs: Graphs, device: torch.device) -> Features:
    x = graphs.x
    if isinstance(x, np.ndarray):
        return Features(torch.from_numpy(x).to(device))
    starts, columns = (torch.from_numpy(part).to(device).int() for part in (x.indptr, x.indices))
    return Features(SparseMatrix(Pattern(starts, columns, x.shape[1]), to_tensor(x.data, device)))


@dataclass
class Batch:
    x: Features
    ptr: Tensor  # [graphs + 1], where each graph's nodes start
    links: Links
    nodes: Tensor | None = None  # the rows to classify; all by default
    pairs: Tensor | None = None  # [2, P], the node pairs to classify
    fillers: int = 0  # graphs at the end that only round the batch up to a fixed shape

    @classmethod
    def of(cls, graphs: Graphs, device: torch.device) -> Self:
        links = Links(
            torch.from_numpy(graphs.edge_index).to(device),
            graphs.x.shape[0],
            to_tensor(graphs.edge_attr, device),
            to_tensor(graphs.edge_weight, device),
        )
        return cls(
            features_of(graphs, device),
            torch.from_numpy(graphs.ptr).to(device),
            links,
            to_tensor(graphs.nodes, device),
            to_tensor(graphs.pairs, device),
        )

    @property
    def count(self) -> int:
        return self.ptr.shape[0] - 1

    @property
    def edge_index(self) -> Tensor:
        return self.links.edges()[0]

    @property
    def edge_attr(self) -> Tensor | None:
        return self.links.edges()[1]

    @property
    def edge_weight(self) -> Tensor | None:
        return self.links.edges()[2]

    def adjacency(self, aggregation: Aggregation) -> SparseMatrix:
        return self.links.adjacency(aggregation)

    @cached_property
    def membership(self) -> SparseMatrix:
        """[graphs, nodes]; its product with node features sums them by graph."""
        size = self.links.size
        nodes = torch.arange(size, dtype=torch.int32, device=self.ptr.device)
        return SparseMatrix(Pattern(self.ptr.int(), nodes, size), None)

    @cached_property
    def batch(self) -> Tensor:
        """The graph of each node."""
        return self.membership.pattern.rows.long()

    def with_edges(self, kept: Tensor) -> Self:
        """The same graphs with only the edges that the mask `kept` marks."""
        index, attr, weight = self.links.edges_at(kept.nonzero()[:, 0])
        return replace(self, links=Links(index, self.links.size, attr, weight))
