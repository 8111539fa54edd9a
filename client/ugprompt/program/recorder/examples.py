"""The user's example graphs, and made-up graphs of chosen sizes that look like them."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.utils import is_undirected

from ugprompt.errors import InputError
from ugprompt.npz import each_graph, pack
from ugprompt.program.recorder.refusal import CannotRecord

MAX_EXAMPLES = 256
FIELDS = ("x", "edge_attr", "edge_weight")


class Examples:
    """Holds graphs as the server does: float32, with x and edge_attr as matrices."""

    def __init__(self, examples: Any) -> None:
        given = list(islice(each_graph(examples), MAX_EXAMPLES))
        for index, graph in enumerate(given):
            if not isinstance(graph, Data) or graph.x is None:
                pack([graph])  # it has the words for heterogeneous and featureless graphs
                raise InputError(f"examples[{index}] is not a PyG Data.")
        if not any(graph.num_edges for graph in given):
            raise CannotRecord("it needs at least one example graph with edges")
        self.largest = max(given, key=lambda graph: graph.num_edges)
        self.graphs = [self._as_served(graph) for graph in given]
        self.rows = {
            name: torch.cat([graph[name] for graph in self.graphs])
            for name in FIELDS
            if name in self.largest
        }
        self._random = torch.Generator().manual_seed(0)

    def _as_served(self, graph: Data) -> Data:
        served = graph.clone().cpu()
        if graph.edge_index is None:
            served.edge_index = torch.empty(2, 0)
        served.edge_index = served.edge_index.long().view(2, -1)
        for name in FIELDS:
            if name in self.largest:
                like = self.largest[name]
                if like.dim() > 2:
                    raise CannotRecord(f"the examples' {name} has more than two dimensions")
                width = () if name == "edge_weight" else (like.shape[1:].numel(),)
                value = served[name] if name in served else torch.empty(0)
                served[name] = value.detach().to_dense().float().reshape(-1, *width)
        return served

    @property
    def undirected(self) -> bool:
        batch = Batch.from_data_list([Data(edge_index=g.edge_index, x=g.x) for g in self.graphs])
        return is_undirected(batch.edge_index.unique(dim=1), num_nodes=batch.num_nodes)

    def made_up(self, sizes: Sequence[int], edges: bool = True) -> list[Data]:
        """Directed graphs with self loops and repeated edges, since those tell layers apart."""
        return [self._graph(size, 2 * size + 3 if edges else 0) for size in sizes]

    def _graph(self, nodes: int, edges: int) -> Data:
        edge_index = self._draw(nodes, 2, edges)
        if edges:
            edge_index[:, 0] = nodes - 1
            edge_index[:, 1] = edge_index[:, 2]
        fields = {
            name: rows[self._draw(len(rows), nodes if name == "x" else edges)]
            for name, rows in self.rows.items()
        }
        return Data(edge_index=edge_index, **fields)

    def _draw(self, below: int, *shape: int) -> Tensor:
        return torch.randint(below, shape, generator=self._random)


def arrays_of(batch: Batch) -> dict[str, Tensor]:
    return {name: batch[name] for name in (*FIELDS, "edge_index", "ptr") if name in batch}
