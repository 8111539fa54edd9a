"""Splits a data set into a source and a target that differ in a structural property."""

from collections.abc import Callable
from dataclasses import replace

import networkx as nx
import numpy as np
import scipy.sparse as sp

from core.graphs import Graphs
from core.methods.triplets import keep_edges
from ugprompt.errors import InputError


def dense_features(graphs: Graphs) -> np.ndarray:
    return graphs.x.toarray() if isinstance(graphs.x, sp.sparray) else graphs.x


def homophily(graphs: Graphs) -> np.ndarray:
    """Per graph, the share of edges whose ends agree in every 0/1 feature: the node type."""
    x = dense_features(graphs)
    types = x[:, np.isin(x, (0, 1)).all(axis=0)]
    if not types.size:
        raise InputError("homophily needs node types, but no feature column holds only 0 and 1")
    source, target = graphs.edge_index
    edges = np.diff(graphs.edge_ptr)
    owners = np.repeat(np.arange(graphs.count), edges)
    alike = np.bincount(owners, (types[source] == types[target]).all(axis=1), graphs.count)
    return alike / edges.clip(1)


def density(graphs: Graphs) -> np.ndarray:
    """Per graph, the share of ordered node pairs that an edge joins."""
    sizes = np.diff(graphs.ptr)
    return np.diff(graphs.edge_ptr) / (sizes * (sizes - 1)).clip(1)


def _network(graphs: Graphs) -> "nx.Graph[int]":
    network = nx.empty_graph(graphs.x.shape[0])
    network.add_edges_from(graphs.edge_index.T.tolist())
    return network


def pagerank(graphs: Graphs) -> np.ndarray:
    return np.fromiter(nx.pagerank(_network(graphs)).values(), float)


def clustering(graphs: Graphs) -> np.ndarray:
    return np.fromiter(nx.clustering(_network(graphs)).values(), float)


Property = Callable[[Graphs], np.ndarray]
GRAPH_PROPERTIES: dict[str, Property] = {"homophily": homophily, "density": density}
NODE_PROPERTIES: dict[str, Property] = {"pagerank": pagerank, "clustering": clustering}


def induced(graph: Graphs, rows: np.ndarray) -> Graphs:
    """The subgraph of one graph on `rows`, whose items are all of its nodes."""
    position = np.full(graph.x.shape[0], -1)
    position[rows] = np.arange(len(rows))
    graph = keep_edges(graph, (position[graph.edge_index] >= 0).all(axis=0))
    labels = graph.y
    if labels is not None and graph.nodes is not None:
        labels = np.full((len(position), *labels.shape[1:]), -1)
        labels[graph.nodes] = graph.y
    return replace(
        graph,
        x=graph.x[rows],
        edge_index=position[graph.edge_index],
        ptr=np.array([0, len(rows)]),
        nodes=np.arange(len(rows)),
        y=None if labels is None else labels[rows],
        node_ids=None if graph.node_ids is None else [graph.node_ids[row] for row in rows],
    )


def split(graphs: Graphs, by: str, seed: int = 0) -> tuple[Graphs, Graphs]:
    """Draws half of the items as the source, with chances in proportion to the property `by`.

    A graph property splits a set of graphs. A node property splits one graph, and the edges
    between the two halves are dropped.
    """
    properties = GRAPH_PROPERTIES | NODE_PROPERTIES
    if by not in properties:
        raise InputError(f"cannot split by {by!r}; choose one of {', '.join(properties)}")
    if (by in NODE_PROPERTIES) != (graphs.count == 1) or graphs.pairs is not None:
        raise InputError(
            f"{' and '.join(GRAPH_PROPERTIES)} split many graphs, {' and '.join(NODE_PROPERTIES)} "
            f"the nodes of one, and nothing splits pairs; this data set has {graphs.count} graphs"
        )
    # Items whose property is 0 are drawn too, but last.
    weights = properties[by](graphs) + 1e-12
    order = np.argsort(np.random.default_rng(seed).exponential(size=len(weights)) / weights)
    source, target = (np.sort(half) for half in np.array_split(order, 2))
    if by in NODE_PROPERTIES:
        return induced(graphs, source), induced(graphs, target)
    return graphs.take(source), graphs.take(target)
