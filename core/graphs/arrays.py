"""The one door to `Graphs`: every reader hands its arrays to `from_arrays`.

This is on the path of every prediction, so the place of a fault is sought only once there is one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from core.graphs.graphs import Graphs, offsets
from core.graphs.labels import named_labels, numbered_labels
from core.graphs.limits import DEFAULT_LIMITS, GraphLimits
from core.graphs.values import NOT_FINITE, as_floats, as_indices, as_names, first, subscript
from ugprompt.errors import InputError
from ugprompt.npz import no_such_node

SPARSE_PARTS = ("x_data", "x_indices", "x_indptr", "x_shape")
NAME_LISTS = ("graph_ids", "node_ids", "feature_names", "class_names")
ARRAY_NAMES = frozenset(
    ("x", "edge_index", "edges", "ptr", "batch", "edge_attr", "edge_weight", "nodes", "pairs", "y")
).union(SPARSE_PARTS, NAME_LISTS)


def from_arrays(arrays: Mapping[str, Any], limits: GraphLimits = DEFAULT_LIMITS) -> Graphs:
    """Checks arrays in the .npz layout. Ids and names may also be lists.

    With `edge_counts` [G], each graph's edges number its own nodes from 0, as in a PyG `Data`.
    """
    x = _dense(arrays["x"], limits) if "x" in arrays else _sparse(arrays, limits)
    rows, width = x.shape
    ptr = _ptr(arrays, rows, limits)
    _check_finite(x, ptr)
    edge_index = _edge_index(arrays, limits)
    edge_attr = _edge_values(arrays, "edge_attr", edge_index.shape[1], limits)
    edge_weight = _edge_values(arrays, "edge_weight", edge_index.shape[1], limits)
    if "edge_counts" in arrays or len(ptr) == 2:
        edge_index = _place_edges(edge_index, ptr, arrays.get("edge_counts"))
    elif (order := _group_edges(edge_index, ptr)) is not None:
        edge_index = edge_index.take(order, axis=1)
        edge_attr = None if edge_attr is None else edge_attr[order]
        edge_weight = None if edge_weight is None else edge_weight[order]
    nodes = _nodes(arrays["nodes"], rows, limits) if "nodes" in arrays else None
    pairs = _pairs(arrays["pairs"], rows, limits) if "pairs" in arrays else None
    names: dict[str, list[str] | None] = {
        name: as_names(arrays[name], name, count, limits)
        for name, count in zip(NAME_LISTS, (len(ptr) - 1, rows, width, None), strict=True)
        if name in arrays
    }
    y = None
    if "y" in arrays:
        y, names["class_names"] = _labels(arrays["y"], names.get("class_names"), limits)
        y = _item_labels(y, ptr, nodes, pairs)
    return Graphs(x, edge_index, ptr, edge_attr, edge_weight, nodes, pairs, y, **names)


def _check_size(rows: int, width: int, values: int, limits: GraphLimits) -> None:
    if rows < 1 or width < 1:
        raise InputError(f"x has shape [{rows}, {width}], but a graph needs nodes and features.")
    limits.check("nodes", rows)
    limits.check("features", width)
    limits.check("feature_values", values)


def _dense(x: np.ndarray, limits: GraphLimits) -> np.ndarray:
    if x.ndim == 1:
        x = x[:, None]
    if x.ndim != 2:
        raise InputError(f"x has shape {list(x.shape)}, but must be [nodes, features].")
    _check_size(x.shape[0], x.shape[1], x.size, limits)
    return as_floats(x, "x")


def _sparse(arrays: Mapping[str, Any], limits: GraphLimits) -> sparse.csr_array:
    if not all(name in arrays for name in SPARSE_PARTS):
        raise InputError(f"The node features are missing: give x, or {', '.join(SPARSE_PARTS)}.")
    if arrays["x_shape"].shape != (2,):
        raise InputError("x_shape must hold two numbers: nodes and features.")
    rows, width = as_indices(arrays["x_shape"], "x_shape").tolist()
    stored = arrays["x_data"].size
    _check_size(rows, width, stored, limits)
    for name, length in zip(SPARSE_PARTS, (stored, stored, rows + 1), strict=False):
        if arrays[name].shape != (length,):
            raise InputError(
                f"{name} has shape {list(arrays[name].shape)}, but a CSR matrix with {rows} rows "
                f"and {stored} values needs [{length}]."
            )
    indices, indptr = (as_indices(arrays[name], name) for name in ("x_indices", "x_indptr"))
    if indptr[0] != 0 or indptr[-1] != stored or (indptr[1:] < indptr[:-1]).any():
        raise InputError(f"x_indptr must rise from 0 to {stored}, the length of x_data.")
    _check_below(indices, width, "x_indices", "columns")
    data = as_floats(arrays["x_data"], "x_data").copy()  # sum_duplicates works in place
    x = sparse.csr_array((data, indices.astype(np.int32), indptr.astype(np.int32)), (rows, width))
    x.sum_duplicates()
    return x


def _check_finite(x: np.ndarray | sparse.csr_array, ptr: np.ndarray) -> None:
    finite = np.isfinite(x if isinstance(x, np.ndarray) else x.data)
    if finite.all():
        return
    at = first(~finite)
    row, column = at if isinstance(x, np.ndarray) else (_owner(x.indptr, at[0]), x.indices[at])
    graph = _owner(ptr, row)
    raise InputError(f"graphs[{graph}].x[{row - ptr[graph]}][{column}] is {NOT_FINITE}.")


def _ptr(arrays: Mapping[str, Any], rows: int, limits: GraphLimits) -> np.ndarray:
    if "ptr" in arrays:
        limits.check("graphs", arrays["ptr"].size - 1)
        ptr = as_indices(arrays["ptr"], "ptr")
    elif "batch" in arrays:
        if arrays["batch"].shape != (rows,):
            raise InputError(f"batch must give the graph of each of the {rows} rows of x.")
        batch = as_indices(arrays["batch"], "batch")
        if batch[0] < 0 or (batch[1:] < batch[:-1]).any():
            raise InputError("batch must rise from 0: put the rows of x in order of their graphs.")
        limits.check("graphs", int(batch[-1]) + 1)
        ptr = offsets(np.bincount(batch))
    else:
        return np.array([0, rows], dtype=np.int64)
    if ptr.ndim != 1 or ptr[0:1].tolist() != [0] or ptr[-1] != rows:
        raise InputError(f"ptr must be a flat list from 0 to {rows}, the number of rows of x.")
    if len(ptr) > 2 and (empty := ptr[1:] <= ptr[:-1]).any():
        raise InputError(f"graphs[{empty.argmax()}] has no nodes, so it cannot be scored.")
    return ptr


def _edge_index(arrays: Mapping[str, Any], limits: GraphLimits) -> np.ndarray:
    if ("edge_index" in arrays) == ("edges" in arrays):
        raise InputError("Give either edge_index [2, E] or edges [E, 2]. It may be empty.")
    name = "edges" if "edges" in arrays else "edge_index"
    given = arrays[name]
    if not given.size:
        return np.empty((2, 0), dtype=np.int64)
    edge_index = given.T if name == "edges" else given
    if edge_index.ndim != 2 or len(edge_index) != 2:
        raise InputError(wrong_edge_shape(name, list(given.shape)))
    limits.check("edges", edge_index.shape[1])
    return as_indices(edge_index, "edge_index")


def wrong_edge_shape(name: str, shape: list[int]) -> str:
    return (
        f"{name} has shape {shape}. edge_index must be [2, E], a list of sources and a list of "
        "targets; send a list of [source, target] pairs as edges."
    )


def _edge_values(
    arrays: Mapping[str, Any], name: str, edges: int, limits: GraphLimits
) -> np.ndarray | None:
    given = arrays.get(name)
    if given is None or (not edges and given.shape == (0,)):
        return None
    values = given[:, None] if given.ndim == 1 else given
    fits = values.ndim == 2 and len(values) == edges and values.shape[1] > 0
    if not fits or (name == "edge_weight" and values.shape[1] != 1):
        raise InputError(f"{name} has shape {list(given.shape)}, but there are {edges} edges.")
    limits.check("features", values.shape[1])
    limits.check("feature_values", values.size)
    values = as_floats(values, name)
    if not (finite := np.isfinite(values)).all():
        edge, *column = first(~finite)[: given.ndim]
        if "edge_counts" in arrays:
            starts = offsets(arrays["edge_counts"])
            graph = _owner(starts, edge)
            name, edge = f"graphs[{graph}].{name}", edge - starts[graph]
        raise InputError(f"{name}{subscript((edge, *column))} is {NOT_FINITE}.")
    return values.reshape(edges) if name == "edge_weight" else values


def _place_edges(edge_index: np.ndarray, ptr: np.ndarray, counts: Any) -> np.ndarray:
    """Turns each graph's own node numbers into rows of x."""
    single = len(ptr) == 2
    sizes = int(ptr[1]) if single else np.repeat(np.diff(ptr).view(np.uint64), counts)
    outside = edge_index.view(np.uint64) >= sizes  # seen as unsigned, a negative number is huge
    if outside.any():
        edge, end = first(outside.T)
        graph = 0 if single else _owner(offsets(counts), edge)
        size = ptr[graph + 1] - ptr[graph]
        raise InputError(no_such_node(f"graphs[{graph}].edge_index", edge_index[end, edge], size))
    return edge_index if single else edge_index + np.repeat(ptr[:-1], counts)


def _group_edges(edge_index: np.ndarray, ptr: np.ndarray) -> np.ndarray | None:
    """The order that groups the edges by graph, or None if they are grouped already."""
    graph_of = np.repeat(np.arange(len(ptr) - 1, dtype=np.int32), np.diff(ptr))
    sources, targets = graph_of.take(edge_index, mode="clip")
    wrong = (edge_index.view(np.uint64) >= len(graph_of)).any(axis=0) | (sources != targets)
    if wrong.any():
        edge = wrong.argmax()
        graph = min(sources[edge], targets[edge])
        raise InputError(
            f"edge_index[:, {edge}] is {edge_index[:, edge].tolist()}, which leaves "
            f"graphs[{graph}] (rows {ptr[graph]} to {ptr[graph + 1] - 1} of x). Edges name rows "
            "of x, as in a PyG Batch. Do your ids start at 1?"
        )
    return np.argsort(sources, kind="stable") if (sources[1:] < sources[:-1]).any() else None


def _nodes(nodes: np.ndarray, rows: int, limits: GraphLimits) -> np.ndarray:
    if nodes.dtype == np.bool_:
        if nodes.shape != (rows,):
            raise InputError(
                f"nodes is a mask of shape {list(nodes.shape)}, but x has {rows} rows."
            )
        nodes = np.flatnonzero(nodes)
    if nodes.ndim != 1 or not nodes.size:
        raise InputError("nodes must be a flat list of at least one row of x. Omit it for all.")
    limits.check("nodes", nodes.size)
    return _check_below(as_indices(nodes, "nodes"), rows, "nodes", "rows")


def _pairs(pairs: np.ndarray, rows: int, limits: GraphLimits) -> np.ndarray:
    if pairs.ndim != 2 or len(pairs) != 2 or not pairs.size:
        raise InputError(
            f"pairs has shape {list(pairs.shape)}, but must be [2, P] like edge_index."
        )
    limits.check("edges", pairs.shape[1])
    return _check_below(as_indices(pairs, "pairs"), rows, "pairs", "rows")


def _labels(
    y: np.ndarray, classes: list[str] | None, limits: GraphLimits
) -> tuple[np.ndarray, list[str] | None]:
    if y.dtype.kind in "USO":
        return named_labels(as_names(y, "y", None, limits), classes)
    limits.check("feature_values", 2 * y.size)  # a label takes the room of two features
    y = numbered_labels(y)
    if classes is not None and len(classes) < (y.max() + 1 if y.ndim == 1 else y.shape[1]):
        raise InputError(f"y has more classes than the {len(classes)} that have names.")
    return y, classes


def _item_labels(
    y: np.ndarray, ptr: np.ndarray, nodes: np.ndarray | None, pairs: np.ndarray | None
) -> np.ndarray:
    if pairs is not None:
        items = {"pairs": pairs.shape[1]}
    elif nodes is not None:
        if len(y) == ptr[-1] != len(nodes):
            return y[nodes]
        items = {"entries of nodes": len(nodes)}
    else:
        items = {"graphs": len(ptr) - 1, "nodes": ptr[-1]}
    if len(y) not in items.values():
        counts = " with ".join(f"{count} {name}" for name, count in items.items())
        raise InputError(f"y has {len(y)} labels, but there are {counts}.")
    return y


def _check_below(indices: np.ndarray, size: int, name: str, unit: str) -> np.ndarray:
    if (outside := indices.view(np.uint64) >= size).any():
        at = first(outside)
        raise InputError(
            f"{name}{subscript(at)} is {indices[at]}, but x has {size} {unit} (0 to {size - 1})."
        )
    return indices


def _owner(ptr: np.ndarray, position: int) -> int:
    return int(np.searchsorted(ptr, position, side="right")) - 1
