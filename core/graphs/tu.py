"""A TUDataset folder, read to the same tensors as PyG's `TUDataset` gives."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from core.graphs.limits import GraphLimits
from core.graphs.options import ReadOptions
from core.graphs.values import as_floats, first
from ugprompt.errors import InputError

PARTS = (
    *("A", "graph_indicator", "graph_labels"),
    *("node_attributes", "node_labels", "edge_attributes", "edge_labels"),
)


def tu_arrays(
    parts: Mapping[str, bytes], options: ReadOptions, limits: GraphLimits
) -> dict[str, Any]:
    """`parts` holds the file NAME_part.txt under `part`."""
    limits.check("table_cells", sum(d.count(b",") + d.count(b"\n") for d in parts.values()))
    if "graph_indicator" not in parts:
        raise InputError("The TUDataset folder has no NAME_graph_indicator.txt.")
    batch = _numbers(parts, "graph_indicator", np.int64, columns=1)[:, 0] - 1
    edges = _numbers(parts, "A", np.int64, columns=2) - 1
    if (outside := (edges < 0) | (edges >= len(batch))).any():
        at = first(outside)
        raise InputError(
            f"Line {at[0] + 1} of NAME_A.txt names node {edges[at] + 1}, but the nodes are 1 to "
            f"{len(batch)}."
        )
    x = _features(parts, "node", len(batch), options.use_node_attr, limits)
    if x is None:
        raise InputError(
            "The TUDataset folder has no node features. Load it with the transform that the model "
            "was trained with, and send the result."
        )
    # Like PyG, drop self loops, sort the edges and add up the attributes of repeated ones.
    kept = edges[:, 0] != edges[:, 1]
    keys, merged = np.unique(edges[kept, 0] * len(batch) + edges[kept, 1], return_inverse=True)
    arrays = {"x": x, "batch": batch, "edge_index": np.stack(np.divmod(keys, len(batch)))}
    edge_attr = _features(parts, "edge", len(edges), options.use_edge_attr, limits)
    if edge_attr is not None:
        arrays["edge_attr"] = np.zeros((len(keys), edge_attr.shape[1]))
        np.add.at(arrays["edge_attr"], merged, edge_attr[kept])
    if "graph_labels" in parts and "y" not in options.ignore:
        labels = _numbers(parts, "graph_labels", np.int64, rows=int(batch.max()) + 1, columns=1)
        arrays["y"] = labels[:, 0].astype(str)
    return arrays


def _features(
    parts: Mapping[str, bytes], kind: str, rows: int, use_attributes: bool, limits: GraphLimits
) -> np.ndarray | None:
    """The attributes, then each column of labels one-hot from its lowest value."""
    blocks = []
    if rows and use_attributes and f"{kind}_attributes" in parts:
        blocks.append(as_floats(_numbers(parts, f"{kind}_attributes", np.float64, rows), kind))
    if rows and f"{kind}_labels" in parts:
        labels = _numbers(parts, f"{kind}_labels", np.int32, rows).astype(np.int64)
        labels -= labels.min(axis=0)
        widths = labels.max(axis=0) + 1
        limits.check("features", width := int(widths.sum()))
        limits.check("feature_values", rows * width)
        one_hot = np.zeros((rows, width), dtype=np.float32)
        np.put_along_axis(one_hot, labels + widths.cumsum() - widths, 1, axis=1)
        blocks.append(one_hot)
    return np.concatenate(blocks, axis=1) if blocks else None


def _numbers(
    parts: Mapping[str, bytes],
    part: str,
    dtype: type,
    rows: int | None = None,
    columns: int | None = None,
) -> np.ndarray:
    name = f"NAME_{part}.txt"
    if not parts[part].strip():
        numbers: np.ndarray = np.empty((0, columns or 1), dtype=dtype)
    else:
        lines = io.TextIOWrapper(io.BytesIO(parts[part]), encoding="utf-8-sig")
        try:
            numbers = np.loadtxt(lines, dtype, comments=None, delimiter=",", ndmin=2)
        except ValueError as error:
            raise InputError(f"{name} is not a table of numbers: {str(error)[:200]}") from None
    if rows not in (None, len(numbers)):
        raise InputError(f"{name} has {len(numbers)} lines, but {rows} are needed.")
    if columns not in (None, numbers.shape[1]):
        raise InputError(f"{name} has {numbers.shape[1]} numbers a line, but must have {columns}.")
    return numbers
