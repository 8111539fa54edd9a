"""Joins a table of nodes, one of edges and perhaps one of graphs, by the user's ids."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.graphs.graphs import offsets
from core.graphs.table import LABEL_COLUMNS, Table
from core.graphs.values import first
from ugprompt.errors import InputError

GRAPH_COLUMNS = ("graph_id", "graph")
NODE_COLUMNS = ("node_id", "node", "id")
SOURCE_COLUMNS = ("source", "src", "from", "source_id", "src_id")
_TARGET_COLUMNS = ("target", "dst", "to", "target_id", "dst_id", "destination")
_WEIGHT_COLUMNS = ("edge_weight", "weight")


def table_arrays(nodes: Table, edges: Table, graphs: Table | None) -> dict[str, Any]:
    """Graphs come in the order of their table, or else of their first rows among the nodes."""
    chosen = nodes.options.id_column
    id_column = nodes.require([chosen] if chosen else NODE_COLUMNS)
    node_ids = nodes.ids(id_column)
    if not len(node_ids):
        raise InputError(f"{nodes.name} has no nodes.")
    nodes.limits.check("nodes", len(node_ids))
    graph_ids = _graph_ids(nodes, edges, graphs)
    owners, sizes = np.zeros(len(node_ids), dtype=np.int64), np.array([len(node_ids)])
    if graph_ids is not None:
        owners = _positions(nodes, nodes.require(GRAPH_COLUMNS), graph_ids, "graph")
        sizes = np.bincount(owners, minlength=len(graph_ids))
        if not sizes.all():
            raise InputError(f"The graph {graph_ids[sizes.argmin()].as_py()!r} has no nodes.")
    order = np.argsort(owners, kind="stable")
    edge_index = order.argsort(kind="stable")[_edge_rows(nodes, edges, node_ids, owners, graph_ids)]
    arrays = {"ptr": offsets(sizes), "edge_index": edge_index, **_edge_values(edges)}
    arrays["node_ids"] = node_ids.take(order).to_pylist()
    if graph_ids is not None:
        arrays["graph_ids"] = graph_ids.to_pylist()

    # Beside a plain column x, a column y is a coordinate.
    has_coordinates = (name := nodes.find(["x"])) and not nodes.is_list(name)
    labels = nodes.label_columns(LABEL_COLUMNS[1:] if has_coordinates else LABEL_COLUMNS)
    if nodes.options.features:
        features = [nodes.require([name]) for name in nodes.options.features]
        labels = [name for name in labels if name not in features]
    else:
        features = _value_columns(nodes, "x", id_column, nodes.find(["name"]), *labels)
    if not features:
        raise InputError(f"{nodes.name} has no node features. Add those that the model takes.")
    arrays["x"] = nodes.numbers(features)[order]
    if not any(map(nodes.is_list, features)):
        arrays["feature_names"] = features

    if graphs is not None and (names := graphs.label_columns()):
        arrays["y"] = graphs.labels(names)
    elif labels:
        names, y = labels, nodes.labels(labels)[order]
        of_graphs = y[arrays["ptr"][:-1]]
        repeats = len(sizes) > 1 and np.array_equal(np.repeat(of_graphs, sizes, axis=0), y)
        arrays["y"] = of_graphs if repeats else y
    elif nodes.options.label_column:
        raise InputError(f"No table has the label_column {nodes.options.label_column!r}.")
    if "y" in arrays and len(names) > 1:
        arrays["class_names"] = names
    return arrays


def _graph_ids(nodes: Table, edges: Table, graphs: Table | None) -> pa.Array | None:
    if graphs is not None:
        ids = graphs.ids(graphs.require((*GRAPH_COLUMNS, "id")))
        _sort_unique(graphs, ids.dictionary_encode().indices.to_numpy(), ids)
        return ids
    if nodes.find(GRAPH_COLUMNS) or edges.find(GRAPH_COLUMNS):
        return nodes.ids(nodes.require(GRAPH_COLUMNS)).unique()
    return None


def _edge_rows(
    nodes: Table, edges: Table, node_ids: pa.Array, owners: np.ndarray, graph_ids: pa.Array | None
) -> np.ndarray:
    """[2, E] rows of the node table."""
    ends = edges.require(SOURCE_COLUMNS), edges.require(_TARGET_COLUMNS)
    edges.limits.check("edges", len(edges.columns[ends[0]]))
    encoded = node_ids.dictionary_encode()
    known, codes = encoded.dictionary, encoded.indices.to_numpy()
    wanted = np.stack([_positions(edges, end, known, "node") for end in ends])
    if (graph_column := edges.find(GRAPH_COLUMNS)) is None:
        hint = " If each graph has its own ids, give nodes and edges a column graph_id."
        _sort_unique(nodes, codes, node_ids, hint)
        if (crossing := owners[wanted[0]] != owners[wanted[1]]).any():
            raise InputError(f"{edges.place(int(crossing.argmax()))} joins two different graphs.")
        return wanted
    # An id need be unique only within its graph.
    keys = owners * len(known) + codes
    wanted += _positions(edges, graph_column, graph_ids, "graph") * len(known)
    order = _sort_unique(nodes, keys, node_ids)
    rows = order.take(keys[order].searchsorted(wanted), mode="clip")
    if (missing := keys[rows] != wanted).any():
        row, end = first(missing.T)
        node, graph = (edges.text(name)[row].as_py() for name in (ends[end], graph_column))
        raise InputError(f"{edges.place(row)}: the graph {graph!r} has no node {node!r}.")
    return rows


def _edge_values(edges: Table) -> dict[str, np.ndarray]:
    weight = edges.find(_WEIGHT_COLUMNS)
    roles = (SOURCE_COLUMNS, _TARGET_COLUMNS, ("edge_id", "id"))
    attributes = _value_columns(edges, "edge_attr", weight, *map(edges.find, roles))
    columns = {"edge_attr": attributes, "edge_weight": [weight] if weight else []}
    return {array: edges.numbers(names) for array, names in columns.items() if names}


def _value_columns(table: Table, vector: str, *taken: str | None) -> list[str]:
    """The column of lists that has PyG's name, or else all columns that have no other role."""
    if (name := table.find([vector])) and table.is_list(name):
        return [name]
    others = {*taken, table.find(GRAPH_COLUMNS)}
    return [name for name in table.columns if name not in others]


def _positions(table: Table, name: str, known: pa.Array, kind: str) -> np.ndarray:
    ids = table.ids(name)
    positions = pc.index_in(ids, known)
    if positions.null_count:
        row = pc.index(positions.is_null(), True).as_py()
        raise InputError(
            f"{table.place(row)}: {name} is {ids[row].as_py()!r}, but no {kind} has that id."
        )
    return positions.to_numpy().astype(np.int64)


def _sort_unique(table: Table, keys: np.ndarray, ids: pa.Array, hint: str = "") -> np.ndarray:
    order = keys.argsort(kind="stable")
    if (repeated := order[1:][keys[order[1:]] == keys[order[:-1]]]).size:
        row = int(repeated.min())
        raise InputError(f"{table.place(row)} repeats the id {ids[row].as_py()!r}.{hint}")
    return order
