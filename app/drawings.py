"""The structure of audited items, small enough to draw."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from core.graphs import Graphs
from ugprompt.resources import Drawing

MAX_NODES = 150
MAX_NEIGHBOURHOOD = 40
MAX_EDGES = 600
HOPS = 2


def draw_items(
    graphs: Graphs, total: int, items: Sequence[int]
) -> Iterator[tuple[str | None, Drawing]]:
    """The user's id and a drawing for each of `items`, of the `total` that a job classified."""
    size = graphs.x.shape[0]
    marks = np.ones(graphs.edge_index.shape[1], dtype=np.bool_)
    adjacency = sparse.csr_array((marks, tuple(graphs.edge_index)), shape=(size, size))
    adjacency = (adjacency + adjacency.T).tocsr()
    for item in items:
        if graphs.pairs is not None:
            focus = graphs.pairs[:, item].tolist()
        elif graphs.nodes is not None or total != graphs.count:
            focus = [item if graphs.nodes is None else int(graphs.nodes[item])]
        else:
            rows = range(*graphs.ptr[item : item + 2])
            name = graphs.graph_ids[item] if graphs.graph_ids else None
            yield name, _drawing(adjacency, rows, MAX_NODES, focused=0)
            continue
        name = " - ".join(graphs.node_ids[row] for row in focus) if graphs.node_ids else None
        yield name, _drawing(adjacency, _around(adjacency, focus), MAX_NEIGHBOURHOOD, len({*focus}))


def _around(adjacency: sparse.csr_array, focus: list[int]) -> list[int]:
    """Nearest first."""
    rows = dict.fromkeys(focus)
    for _ in range(HOPS):
        if len(rows) <= MAX_NEIGHBOURHOOD:
            rows |= dict.fromkeys(adjacency[list(rows)].indices.tolist())
    return list(rows)


def _drawing(adjacency: sparse.csr_array, rows: Sequence[int], most: int, focused: int) -> Drawing:
    kept = np.array(rows[:most])
    edges = sparse.triu(adjacency[kept][:, kept])
    pairs = list(zip(edges.row.tolist(), edges.col.tolist(), strict=True))
    return Drawing(
        nodes=len(kept),
        edges=pairs[:MAX_EDGES],
        focus=list(range(focused)),
        truncated=len(rows) > most or len(pairs) > MAX_EDGES,
    )
