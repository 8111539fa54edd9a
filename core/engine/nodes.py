"""Nodes, or pairs of nodes, of a graph that may be too large for one pass."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from core.engine.batch import Batch
from core.engine.items import Items
from core.engine.links import Aggregation, Links
from core.engine.model import FrozenModel
from core.engine.sparse import Pattern, SparseMatrix
from core.graphs import Graphs

WHOLE_PASS_BYTES = {"cpu": 4 * 2**30, "cuda": 16 * 2**30}
NEIGHBOURHOOD_ITEMS = 512
# Below this many nodes for each item asked for, cutting costs more than it saves.
NODES_WORTH_CUTTING = 2000
NEIGHBOURS = Aggregation("sum", own_weight=1.0)


class NodeItems(Items):
    """A batch is one pass over the whole graph, or over just the nodes that its items depend on."""

    def __init__(self, graphs: Graphs, model: FrozenModel, margin: int = 0) -> None:
        self.device, self.whole = model.device, Batch.of(graphs, model.device)
        self._reach = None if model.reach is None else model.reach + margin
        needs = self.whole.links.size * model.node_bytes
        self._fits = self._reach is None or needs <= WHOLE_PASS_BYTES[self.device.type]

    def __len__(self) -> int:
        chosen = self.whole.nodes if self.whole.pairs is None else self.whole.pairs
        return self.whole.links.size if chosen is None else chosen.shape[-1]

    @property
    def batch_size(self) -> int:  # type: ignore[override]
        return len(self) if self._fits else NEIGHBOURHOOD_ITEMS

    def batch(self, indices: np.ndarray) -> Batch:
        whole, chosen = self.whole, torch.from_numpy(indices).to(self.device)
        if whole.pairs is not None:
            batch = replace(whole, nodes=None, pairs=whole.pairs[:, chosen])
        else:
            batch = replace(whole, nodes=chosen if whole.nodes is None else whole.nodes[chosen])
        few = len(indices) * NODES_WORTH_CUTTING < whole.links.size
        if self._reach is None or (self._fits and not few):
            return batch
        return _neighbourhood(batch, self._reach)


def _neighbourhood(batch: Batch, hops: int) -> Batch:
    """The nodes within `hops` of the batch's items. The items' outputs are exactly the same."""
    seeds = batch.nodes if batch.pairs is None else batch.pairs
    assert seeds is not None
    neighbours = batch.adjacency(NEIGHBOURS)
    inner = nodes = seeds.unique()
    for _ in range(hops):
        reached = torch.zeros(batch.links.size, dtype=torch.bool, device=seeds.device)
        reached[neighbours[nodes].pattern.columns] = True
        inner, nodes = nodes, reached.nonzero()[:, 0]
    links = _NeighbourhoodLinks(batch.links, nodes, inner)
    rows = links.position[seeds].long()
    chosen = {"nodes": rows} if batch.pairs is None else {"pairs": rows}
    return Batch(batch.x.rows(nodes), seeds.new_tensor([0, len(nodes)]), links, **chosen)  # type: ignore[arg-type]


class _NeighbourhoodLinks(Links):
    """Keeps the whole graph's normalization. The outermost nodes only send messages."""

    def __init__(self, whole: Links, nodes: Tensor, inner: Tensor) -> None:
        self.size, self._matrices, self._whole, self._inner = len(nodes), {}, whole, inner
        self.position = torch.empty(whole.size, dtype=torch.int32, device=nodes.device)
        self.position[nodes] = torch.arange(self.size, dtype=torch.int32, device=nodes.device)

    def edges(self) -> tuple[Tensor, Tensor | None, Tensor | None]:
        targets = self._whole.edges()[0][1]
        index, attr, weight = self._whole.edges_at(torch.isin(targets, self._inner).nonzero()[:, 0])
        return self.position[index].long(), attr, weight

    def _normalize(self, aggregation: Aggregation) -> SparseMatrix:
        rows = self._whole.adjacency(aggregation)[self._inner]
        lengths = self.position.new_zeros(self.size + 1)
        lengths[self.position[self._inner] + 1] = rows.pattern.starts.diff()
        columns = self.position.index_select(0, rows.pattern.columns)
        pattern = Pattern(lengths.cumsum(0, dtype=torch.int32), columns, self.size)
        return SparseMatrix(pattern, rows.values)
