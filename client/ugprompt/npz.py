"""Packs PyG data into the .npz layout, without importing torch."""

import io
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ugprompt.errors import InputError

FORMAT = 1
DATA_FIELDS = (
    "x",
    "edge_index",
    "edge_attr",
    "edge_weight",
    "y",
    "nodes",
    "pairs",
    "id",
    "node_ids",
)
_ROW_FIELDS = ("edge_index", "nodes", "pairs")  # these name rows of x along their last axis


def pack(data: Any) -> dict[str, np.ndarray]:
    """Arrays for anything that `each_graph` takes, or for a dict of arrays.

    Beyond PyG's own attributes, a `Data` may have `id`, `node_ids`, `nodes` and `pairs`.
    """
    if isinstance(data, Mapping):
        return _arrays(data)
    graphs = [_graph_arrays(graph, index) for index, graph in enumerate(each_graph(data))]
    if not graphs:
        raise InputError("There are no graphs.")
    if len(graphs) == 1:
        return graphs[0]
    if any("x" not in graph for graph in graphs):
        raise InputError("Only a single graph can have a sparse x: call `x.to_dense()`.")
    ptr = np.cumsum([0] + [len(graph["x"]) for graph in graphs])
    names = dict.fromkeys(name for graph in graphs for name in graph)
    return {name: _join(graphs, name, ptr) for name in names} | {"ptr": ptr}


def each_graph(data: Any) -> Iterator[Any]:
    """The graphs of a PyG `Data` or `Batch`, or of a list, dataset or loader of them."""
    for item in [data] if hasattr(data, "to_dict") else data:
        yield from item.to_data_list() if hasattr(item, "to_data_list") else [item]


def to_bytes(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def sparse_arrays(x: Any) -> dict[str, np.ndarray]:
    """The four arrays that stand for a SciPy CSR matrix."""
    shape = np.array(x.shape)
    return {"x_data": x.data, "x_indices": x.indices, "x_indptr": x.indptr, "x_shape": shape}


def _graph_arrays(graph: Any, index: int) -> dict[str, np.ndarray]:
    if hasattr(graph, "node_types"):
        raise InputError(f"graphs[{index}] is heterogeneous, which is not supported.")
    if not hasattr(graph, "to_dict") and not isinstance(graph, Mapping):
        raise InputError(f"graphs[{index}] is a {type(graph).__name__}, not a PyG Data.")
    fields = graph if isinstance(graph, Mapping) else graph.to_dict()
    if fields.get("x") is None:
        raise InputError(f"graphs[{index}] has no node features x.")
    if fields.get("edge_index") is None and "adj_t" in fields:
        raise InputError(f"graphs[{index}] has adj_t but no edge_index: omit `ToSparseTensor`.")
    if hasattr(batch := fields.get("batch", ()), "unique") and len(batch.unique()) > 1:
        raise InputError(f"graphs[{index}] holds several graphs by its `batch`, but is no Batch.")
    chosen = {"graph_ids" if name == "id" else name: fields.get(name) for name in DATA_FIELDS}
    arrays = {name: np.atleast_1d(array) for name, array in _arrays(chosen).items()}
    if "graph_ids" in arrays and arrays["graph_ids"].size != 1:
        del arrays["graph_ids"]  # the user's `id` is about something else
    size = len(arrays["x"]) if "x" in arrays else arrays["x_shape"][0]
    edge_index = arrays.get("edge_index")
    if edge_index is None or not edge_index.size:
        arrays["edge_index"] = np.empty((2, 0), dtype=np.int64)
    elif edge_index.ndim != 2 or len(edge_index) != 2:
        raise InputError(
            f"graphs[{index}].edge_index has shape {list(edge_index.shape)}, but must be [2, E]. "
            "Transpose a list of pairs with `.t()`."
        )
    if "nodes" in arrays and arrays["nodes"].dtype == np.bool_:
        if (shape := arrays["nodes"].shape) != (size,):
            raise InputError(
                f"graphs[{index}].nodes is a mask of shape {list(shape)}, but x has {size} rows."
            )
        arrays["nodes"] = np.flatnonzero(arrays["nodes"])
    # Once the graphs are packed, a stray number could pass for a node of the next graph.
    for name in _ROW_FIELDS:
        if name in arrays and arrays[name].size:
            if arrays[name].dtype.kind not in "iuf":
                raise InputError(f"graphs[{index}].{name} must hold whole numbers.")
            low, high = arrays[name].min(), arrays[name].max()
            if low < 0 or high >= size:
                raise InputError(
                    no_such_node(f"graphs[{index}].{name}", low if low < 0 else high, size)
                )
    return arrays


def no_such_node(place: str, node: int, size: int) -> str:
    hint = " Do your ids start at 1?" if node == size else ""
    return f"{place} names node {node}, but the graph has {size} nodes (0 to {size - 1}).{hint}"


def _arrays(fields: Mapping[str, Any]) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for name, value in fields.items():
        if name == "x" and hasattr(value, "tocsr"):
            arrays |= sparse_arrays(value.tocsr())
        elif name == "x" and "sparse" in str(getattr(value, "layout", "")):
            csr = value.to_sparse_csr()
            parts = {"x_data": csr.values(), "x_indices": csr.col_indices()}
            arrays |= _arrays(parts | {"x_indptr": csr.crow_indices(), "x_shape": csr.shape})
        elif hasattr(value, "detach"):
            # NumPy has no bfloat16.
            value = value.float() if "bfloat" in str(value.dtype) else value
            arrays[name] = value.numpy(force=True)
        elif value is not None:
            arrays[name] = np.asarray(value)
    return arrays


def _join(graphs: list[dict[str, np.ndarray]], name: str, ptr: np.ndarray) -> np.ndarray:
    pieces: list[np.ndarray] = []
    for index, graph in enumerate(graphs):
        piece, edges = graph.get(name), graph["edge_index"].shape[1]
        if name in ("edge_attr", "edge_weight"):
            if (given := 0 if piece is None else len(piece)) != edges:
                raise InputError(f"graphs[{index}].{name} has {given} entries for {edges} edges.")
            if not edges:
                continue
        if piece is None and name == "y":
            piece = _no_label(next(other["y"] for other in graphs if "y" in other))
        if piece is None:
            raise InputError(f"graphs[{index}] has no {name}, but other graphs have.")
        if name in _ROW_FIELDS:
            piece = piece + ptr[index : index + 1]
        elif pieces and piece.shape[1:] != pieces[0].shape[1:]:
            raise InputError(
                f"graphs[{index}].{name} has shape {list(piece.shape)}, but that of the graphs "
                f"before it has {list(pieces[0].shape)}."
            )
        pieces.append(piece)
    if not pieces:
        return next(graph[name] for graph in graphs if name in graph)
    return np.concatenate(pieces, axis=-1 if name in _ROW_FIELDS else 0)


def _no_label(like: np.ndarray) -> np.ndarray:
    return np.full((1, *like.shape[1:]), "" if like.dtype.kind == "U" else -1)
