"""Task unification (UGPrompt, A.3.3): nodes and pairs as the k-hop subgraphs around them."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse

from core.engine import kernels
from core.engine.batch import Batch, features_of, to_tensor
from core.engine.items import BLOCK_NODES, Items
from core.engine.links import Links
from core.graphs import Graphs
from core.graphs.graphs import offsets
from ugprompt.errors import LimitError

MAX_SUBGRAPH_NODES = 200_000_000


class EgoItems(Items):
    """An item is the subgraph induced by the nodes within `hops` of a node, or of a pair's ends.

    As in PyG's `k_hop_subgraph`, those are the nodes whose messages can reach it. Subgraphs are cut
    a batch at a time, so memory holds the features once however much the subgraphs overlap.
    """

    def __init__(self, graphs: Graphs, hops: int, device: torch.device) -> None:
        self.graphs, self.hops, self.device = graphs, hops, device
        size = graphs.x.shape[0]
        nodes = np.arange(size) if graphs.nodes is None else graphs.nodes
        self._centres = nodes[:, None] if graphs.pairs is None else graphs.pairs.T
        source, target = graphs.edge_index
        self._incoming = np.argsort(target, kind="stable")
        self._incoming_ptr = offsets(np.bincount(target, minlength=size))
        senders = sparse.csr_array((np.ones(len(source), bool), (target, source)), (size, size))
        self._step = senders + sparse.eye_array(size, dtype=bool, format="csr")
        self._size_bounds = self._bound_sizes()
        if (total := int(self._size_bounds.sum())) > MAX_SUBGRAPH_NODES:
            raise LimitError(
                f"With hops={hops} the subgraphs may hold {total:,} nodes in all, and the limit is "
                f"{MAX_SUBGRAPH_NODES:,}. Use fewer hops, or send fewer `nodes` or `pairs`."
            )
        self._x = features_of(graphs, device)

    def __len__(self) -> int:
        return len(self._centres)

    def batch(self, indices: np.ndarray) -> Batch:
        graphs, size = self.graphs, self.graphs.x.shape[0]
        members = self._members(self._centres[indices])
        rows, ptr = members.indices.astype(np.int64), members.indptr.astype(np.int64)
        # Of the edges into each member, keep those whose source is in the same subgraph.
        positions, starts = kernels.ranges(self._incoming_ptr, rows)
        edges, target = self._incoming[positions], np.repeat(np.arange(len(rows)), np.diff(starts))
        subgraph = np.repeat(np.arange(len(indices)) * size, np.diff(ptr))
        keys, wanted = subgraph + rows, subgraph[target] + graphs.edge_index[0, edges]
        source = np.searchsorted(keys, wanted)
        inside = keys.take(source, mode="clip") == wanted
        attr, weight = (
            to_tensor(None if part is None else part[edges[inside]], self.device)
            for part in (graphs.edge_attr, graphs.edge_weight)
        )
        index = torch.from_numpy(np.stack([source[inside], target[inside]])).to(self.device)
        return Batch(
            self._x.rows(torch.from_numpy(rows).to(self.device)),
            torch.from_numpy(ptr).to(self.device),
            Links(index, len(rows), attr, weight),
        )

    def blocks(self) -> Iterator[Batch]:
        block = offsets(self._size_bounds)[:-1] // BLOCK_NODES[self.device.type]
        for indices in np.split(np.arange(len(self)), np.flatnonzero(np.diff(block)) + 1):
            yield self.batch(indices)

    def _members(self, centres: np.ndarray) -> sparse.csr_array:
        """[items, nodes], with each row's entries sorted."""
        starts = np.arange(0, centres.size + 1, centres.shape[1])
        parts = np.ones(centres.size, bool), centres.ravel(), starts
        members = sparse.csr_array(parts, (len(centres), self._step.shape[0]))
        for _ in range(self.hops):
            members = members @ self._step
        members.sum_duplicates()
        return members

    def _bound_sizes(self) -> np.ndarray:
        """No subgraph has more nodes than there are walks to its centres, or than their graphs."""
        graph_sizes = np.diff(self.graphs.ptr)
        most = np.repeat(graph_sizes, graph_sizes)
        walks = np.ones_like(most)
        for _ in range(self.hops):
            walks = np.minimum(self._step @ walks, most)
        return walks[self._centres].sum(axis=1)
