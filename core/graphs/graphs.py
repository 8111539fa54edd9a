"""Many graphs packed into a few arrays, as in a PyG `Batch`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Graphs:
    """Checked graphs on the host. Readers build them through `from_arrays`.

    The items to classify are `pairs` if given, else `nodes` if given, else all graphs or all nodes.
    """

    x: np.ndarray | sparse.csr_array  # [N, d] float32
    edge_index: np.ndarray  # [2, E] int64 rows of x, grouped by graph
    ptr: np.ndarray  # [G + 1] int64, where each graph's nodes start
    edge_attr: np.ndarray | None = None  # [E, k] float32
    edge_weight: np.ndarray | None = None  # [E] float32
    nodes: np.ndarray | None = None  # [items] rows of x
    pairs: np.ndarray | None = None  # [2, items] rows of x
    y: np.ndarray | None = None  # [items] classes or [items, C] of 0 and 1; -1 is unlabeled
    graph_ids: list[str] | None = None
    node_ids: list[str] | None = None  # one for each row of x
    feature_names: list[str] | None = None
    class_names: list[str] | None = None  # what the numbers in y stand for

    @property
    def count(self) -> int:
        return len(self.ptr) - 1

    @cached_property
    def edge_ptr(self) -> np.ndarray:
        """[G + 1], where each graph's edges start."""
        # The sources are sorted only by graph, which is all that a search for `ptr` needs.
        return np.searchsorted(self.edge_index[0], self.ptr)

    def item_ids(self, task: str) -> list[str] | None:
        """The user's ids for the rows of scores that a "graph" or "node" classifier gives."""
        if task == "graph":
            return self.graph_ids
        return self.node_ids if self.nodes is None else _pick(self.node_ids, self.nodes)

    def take(self, graph_indices: np.ndarray | Sequence[int]) -> "Graphs":
        """The chosen graphs, in the order given."""
        chosen = np.asarray(graph_indices, dtype=np.int64)
        rows, ptr = _ranges(self.ptr, chosen)
        edges, edge_ptr = _ranges(self.edge_ptr, chosen)
        shift = np.repeat(ptr[:-1] - self.ptr[chosen], np.diff(edge_ptr))
        items = chosen if self.y is None or len(self.y) == self.count else rows
        nodes = pairs = None
        if self.nodes is not None or self.pairs is not None:
            new_row = np.full(self.x.shape[0], -1)
            new_row[rows] = np.arange(len(rows))
            if self.nodes is not None:
                items = np.flatnonzero(new_row[self.nodes] >= 0)
                nodes = new_row[self.nodes[items]]
            if self.pairs is not None:
                items = np.flatnonzero((new_row[self.pairs] >= 0).all(axis=0))
                pairs = new_row[self.pairs.take(items, axis=1)]
        return Graphs(
            x=self.x[rows],
            edge_index=self.edge_index.take(edges, axis=1) + shift,
            ptr=ptr,
            edge_attr=None if self.edge_attr is None else self.edge_attr[edges],
            edge_weight=None if self.edge_weight is None else self.edge_weight[edges],
            nodes=nodes,
            pairs=pairs,
            y=None if self.y is None else self.y[items],
            graph_ids=_pick(self.graph_ids, chosen),
            node_ids=_pick(self.node_ids, rows),
            feature_names=self.feature_names,
            class_names=self.class_names,
        )

    @staticmethod
    def concat(parts: Sequence["Graphs"]) -> "Graphs":
        """Parts of equal width, one after another.

        A part without edge weights has weights of 1, and one without `nodes` offers them all.
        Anything else is kept only if every part has it.
        """
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0] + [part.x.shape[0] for part in parts])
        placed = list(zip(parts, starts.tolist(), strict=False))
        if all(isinstance(part.x, np.ndarray) for part in parts):
            x = np.concatenate([part.x for part in parts])
        else:
            x = sparse.vstack([sparse.csr_array(part.x) for part in parts], format="csr")
        edge_weight = nodes = None
        if any(part.edge_weight is not None for part in parts):
            edge_weight = np.concatenate([part._weights() for part in parts])
        if any(part.nodes is not None for part in parts):
            nodes = np.concatenate([part._nodes() + start for part, start in placed])
        with_edges = [part for part in parts if part.edge_index.size] or parts[:1]
        return Graphs(
            x=x,
            edge_index=np.concatenate([part.edge_index + start for part, start in placed], axis=1),
            ptr=np.concatenate([*(part.ptr[:-1] + start for part, start in placed), starts[-1:]]),
            edge_attr=_join([part.edge_attr for part in with_edges]),
            edge_weight=edge_weight,
            nodes=nodes,
            pairs=_join([None if p.pairs is None else p.pairs + at for p, at in placed], axis=1),
            y=_join([part.y for part in parts]),
            graph_ids=_join([part.graph_ids for part in parts]),
            node_ids=_join([part.node_ids for part in parts]),
            feature_names=parts[0].feature_names,
            class_names=parts[0].class_names,
        )

    def _weights(self) -> np.ndarray:
        if self.edge_weight is None:
            return np.ones(self.edge_index.shape[1], dtype=np.float32)
        return self.edge_weight

    def _nodes(self) -> np.ndarray:
        return np.arange(self.x.shape[0]) if self.nodes is None else self.nodes


def offsets(sizes: np.ndarray | Sequence[int]) -> np.ndarray:
    """Where each of these runs starts, and where the last one ends."""
    starts = np.zeros(len(sizes) + 1, dtype=np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def _ranges(ptr: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions inside the chosen ranges of `ptr`, and where each range starts among them."""
    sizes = ptr[chosen + 1] - ptr[chosen]
    starts = offsets(sizes)
    return np.arange(starts[-1]) + np.repeat(ptr[chosen] - starts[:-1], sizes), starts


def _pick(ids: list[str] | None, indices: np.ndarray) -> list[str] | None:
    return None if ids is None else [ids[index] for index in indices.tolist()]


def _join(pieces: list[Any], axis: int = 0) -> Any:
    if any(piece is None for piece in pieces):
        return None
    if isinstance(pieces[0], list):
        return list(chain.from_iterable(pieces))
    return np.concatenate(pieces, axis=axis)
