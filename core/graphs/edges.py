"""Edges that lack their reverse, which a model trained on undirected graphs scores differently."""

from dataclasses import replace

import numpy as np

from core.graphs.graphs import Graphs


def one_way_edges(graphs: Graphs) -> np.ndarray:
    """A mask [E] of the edges whose reverse is missing."""
    sources, targets = graphs.edge_index
    rows = graphs.x.shape[0]
    present, reverse = np.sort(sources * rows + targets), targets * rows + sources
    order = reverse.argsort()  # looking up in order is many times kinder to the cache
    wanted = reverse[order]
    missing = np.empty(len(order), dtype=np.bool_)
    missing[order] = present.take(present.searchsorted(wanted), mode="clip") != wanted
    return missing


def add_reverse_edges(graphs: Graphs) -> Graphs:
    """Each added edge has the attributes and the weight of the one that it mirrors."""
    mirrored = np.flatnonzero(one_way_edges(graphs))
    edge_index = np.concatenate([graphs.edge_index, graphs.edge_index[::-1, mirrored]], axis=1)
    original = np.concatenate([np.arange(graphs.edge_index.shape[1]), mirrored])
    order = graphs.edge_ptr.searchsorted(original, side="right").argsort(kind="stable")
    original = original[order]
    return replace(
        graphs,
        edge_index=edge_index.take(order, axis=1),
        edge_attr=None if graphs.edge_attr is None else graphs.edge_attr[original],
        edge_weight=None if graphs.edge_weight is None else graphs.edge_weight[original],
    )
