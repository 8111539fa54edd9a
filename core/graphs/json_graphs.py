"""Graphs as JSON objects, each numbering its own nodes from 0."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from core.graphs.arrays import from_arrays, wrong_edge_shape
from core.graphs.graphs import Graphs
from core.graphs.limits import DEFAULT_LIMITS, GraphLimits
from ugprompt.errors import InputError

Row = list[float | bool] | float | bool
Label = int | float | bool | str | None


class GraphJson(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """One graph. Give its edges as `edge_index` (sources, targets) or as `edges` (pairs)."""

    x: list[Row]
    edge_index: list[list[int | float]] | None = None
    edges: list[tuple[int | float, int | float]] | None = None
    edge_attr: list[Row] | None = None
    edge_weight: list[float] | None = None
    y: Label | list[Label | list[Label]] = None
    id: str | int | None = None
    node_ids: list[str | int] | None = None
    num_nodes: int | None = None


def from_json(
    graphs: Sequence[GraphJson],
    nodes: Sequence[int] | None = None,
    pairs: Sequence[Sequence[int]] | None = None,
    limits: GraphLimits = DEFAULT_LIMITS,
) -> Graphs:
    """`nodes` and `pairs` [2, P] count rows through all the graphs, as in the .npz layout."""
    return from_arrays(json_arrays(graphs, nodes, pairs), limits)


def json_arrays(
    graphs: Sequence[GraphJson], nodes: Sequence[int] | None, pairs: Sequence[Sequence[int]] | None
) -> dict[str, Any]:
    if not graphs:
        raise InputError("There are no graphs.")
    sources: list[int | float] = []
    targets: list[int | float] = []
    ptr, edge_counts = [0], []
    for index, graph in enumerate(graphs):
        if not graph.x:
            raise InputError(f"graphs[{index}] has no nodes, so it cannot be scored.")
        if graph.num_nodes not in (None, len(graph.x)):
            raise InputError(
                f"graphs[{index}].num_nodes differs from its {len(graph.x)} rows of x."
            )
        starts, ends = _edge_ends(graph, index)
        sources += starts
        targets += ends
        ptr.append(ptr[-1] + len(graph.x))
        edge_counts.append(len(starts))
    arrays = {
        "x": _matrix([graph.x for graph in graphs], "x"),
        "edge_index": np.array((sources, targets)),
        "edge_counts": edge_counts,
    }
    if len(graphs) > 1:
        arrays["ptr"] = np.array(ptr)
    if any(graph.edge_attr or graph.edge_weight for graph in graphs):
        for name in ("edge_attr", "edge_weight"):
            if lists := _one_each(graphs, name, edge_counts, "edges"):
                arrays[name] = _matrix(lists, name)
    if any(graph.id is not None or graph.node_ids or graph.y is not None for graph in graphs):
        arrays |= _ids_and_labels(graphs)
    if nodes is not None:
        arrays["nodes"] = np.array(nodes)
    if pairs is not None:
        if len({len(side) for side in pairs}) > 1:
            raise InputError("pairs must be two lists of equal length, like edge_index.")
        arrays["pairs"] = np.array(pairs)
    return arrays


def _edge_ends(graph: GraphJson, index: int) -> Sequence[Sequence[int | float]]:
    if (graph.edge_index is None) == (graph.edges is None):
        raise InputError(f"graphs[{index}] needs either edge_index or edges. It may be empty.")
    transposed = list(zip(*graph.edges or (), strict=True))
    ends = graph.edge_index or transposed or ((), ())
    if len(ends) != 2:
        raise InputError(wrong_edge_shape(f"graphs[{index}].edge_index", [len(ends), len(ends[0])]))
    if len(ends[0]) != len(ends[1]):
        raise InputError(
            f"graphs[{index}].edge_index has {len(ends[0])} sources but {len(ends[1])} targets."
        )
    return ends


def _one_each(graphs: Sequence[GraphJson], name: str, counts: list[int], unit: str) -> list[Any]:
    """Each graph's list `name`, which has an entry per node or edge; nothing if no graph has it."""
    lists = [getattr(graph, name) or [] for graph in graphs]
    if not any(lists):
        return []
    for index, (values, count) in enumerate(zip(lists, counts, strict=True)):
        if len(values) != count:
            raise InputError(
                f"graphs[{index}].{name} has {len(values)} entries for {count} {unit}."
            )
    return lists


def _matrix(lists: list[list[Row]], name: str) -> np.ndarray:
    rows = lists[0] if len(lists) == 1 else list(chain.from_iterable(lists))
    try:
        return np.array(rows, dtype=np.float64)
    except ValueError:
        rows = [row if isinstance(row, list) else [row] for row in rows]
    width = len(rows[0])  # type: ignore[arg-type]
    for index, values in enumerate(lists):
        for number, row in enumerate(values):
            if (found := len(row) if isinstance(row, list) else 1) != width:
                raise InputError(
                    f"graphs[{index}].{name}[{number}] has {found} values, but the rows before it "
                    f"have {width}."
                )
    return np.array(rows, dtype=np.float64)


def _ids_and_labels(graphs: Sequence[GraphJson]) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    if any(graph.id is not None for graph in graphs):
        arrays["graph_ids"] = [at if g.id is None else g.id for at, g in enumerate(graphs)]
    if lists := _one_each(graphs, "node_ids", [len(graph.x) for graph in graphs], "nodes"):
        arrays["node_ids"] = list(chain.from_iterable(lists))
    if any(graph.y is not None for graph in graphs):
        labels = [y for g in graphs for y in (g.y if isinstance(g.y, list) else [g.y])]
        arrays["y"] = _label_array(labels)
    return arrays


def _label_array(labels: list[Any]) -> np.ndarray:
    """Labels out of JSON, where null is unlabeled."""
    if any(isinstance(label, str) for label in labels):
        return np.array(["" if label is None else str(label) for label in labels], dtype=object)
    width = next((len(label) for label in labels if isinstance(label, list)), None)
    if width is not None:
        labels = [[None] * width if label is None else label for label in labels]
    try:
        return np.array(labels, dtype=np.float64)
    except (ValueError, TypeError, OverflowError):
        raise InputError("y must hold a label for each item, or equally long lists.") from None
