"""The one check of graphs against a model."""

from dataclasses import replace

import numpy as np

from core.graphs.edges import one_way_edges
from core.graphs.graphs import Graphs
from ugprompt.errors import InputError
from ugprompt.program.schema import Program


def conform(program: Program, graphs: Graphs) -> Graphs:
    """The graphs as the model takes them: its columns in its order, and only what it reads."""
    if program.feature_names and graphs.feature_names not in (None, program.feature_names):
        graphs = _columns_by_name(graphs, program.feature_names)
    if graphs.x.shape[1] != program.features:
        raise InputError(
            f"x has {graphs.x.shape[1]} features a node, but the model takes {program.features}.",
            "wrong_feature_width",
        )
    edge_attr, edge_weight = _edge_attr(program, graphs), _edge_weight(program, graphs)
    if edge_attr is not graphs.edge_attr or edge_weight is not graphs.edge_weight:
        graphs = replace(graphs, edge_attr=edge_attr, edge_weight=edge_weight)
    for name, counts in program.categories.items():
        _check_codes(graphs, name, counts)
    if program.undirected:
        require_both_directions(graphs)
    if program.class_names and graphs.class_names:
        graphs = _labels_by_name(graphs, program.class_names)
    return graphs


def require_both_directions(graphs: Graphs) -> None:
    """Refuses a graph that lists each edge once. One with some edges both ways is directed."""
    one_way = one_way_edges(graphs)
    if not one_way.any():
        return
    sources, targets = graphs.edge_index
    owner = np.repeat(np.arange(graphs.count), np.diff(graphs.edge_ptr))
    listed_once = np.setdiff1d(owner[one_way], owner[~one_way & (sources != targets)])
    if listed_once.size:
        raise InputError(
            f"graphs[{listed_once[0]}] lists each edge in one direction only, but the model is for "
            "undirected graphs, so its scores would be wrong. Set add_reverse_edges to true.",
            "edges_listed_once",
        )


def _columns_by_name(graphs: Graphs, wanted: list[str]) -> Graphs:
    exact = {name: index for index, name in enumerate(graphs.feature_names or ())}
    loose = {name.strip().casefold(): index for name, index in exact.items()}
    columns = [exact.get(name, loose.get(name.strip().casefold(), -1)) for name in wanted]
    if -1 in columns:
        missing = [name for name, column in zip(wanted, columns, strict=True) if column < 0]
        raise InputError(
            f"The model takes the features {missing[:10]}, which are not among the graphs' "
            f"{list(exact)[:30]}.",
            "missing_features",
        )
    x = graphs.x.take(columns, axis=1) if isinstance(graphs.x, np.ndarray) else graphs.x[:, columns]
    return replace(graphs, x=x, feature_names=wanted)


def _labels_by_name(graphs: Graphs, classes: list[str]) -> Graphs:
    """Other labels stay as they are: some methods bring their own classes."""
    if graphs.y is None or graphs.y.ndim > 1 or not set(graphs.class_names or ()) <= set(classes):
        return graphs
    numbers = np.array([*map(classes.index, graphs.class_names or ()), -1])
    return replace(graphs, y=numbers[graphs.y], class_names=classes)


def _edge_attr(program: Program, graphs: Graphs) -> np.ndarray | None:
    if program.edge_features is None:
        return None
    if not graphs.edge_index.size:
        return np.zeros((0, program.edge_features), np.float32)
    width = 0 if graphs.edge_attr is None else graphs.edge_attr.shape[1]
    if width != program.edge_features:
        raise InputError(
            f"edge_attr has {width} features an edge, but the model takes {program.edge_features}.",
            "wrong_edge_features",
        )
    return graphs.edge_attr


def _edge_weight(program: Program, graphs: Graphs) -> np.ndarray | None:
    weights = graphs.edge_weight
    if program.edge_weight == "unused":
        return None
    if weights is None:
        if program.edge_weight == "optional":
            return None
        if graphs.edge_index.size:
            raise InputError("The model takes edge_weight, and the graphs have none.")
        return np.zeros(0, np.float32)
    if weights.min(initial=0) < 0 and _takes_roots_of_degrees(program):
        edge = int((weights < 0).argmax())
        raise InputError(
            f"{_place(graphs.edge_ptr, edge, 'edge_weight')} is {weights[edge]:g}, but a GCN takes "
            "the square root of the weights' sums, so they cannot be negative.",
            "negative_edge_weight",
        )
    return weights


def _takes_roots_of_degrees(program: Program) -> bool:
    convs = [layer for layer in program.layers.values() if layer.type == "GCNConv"]
    return any(conv.arguments.get("normalize", True) for conv in convs) or any(
        step.op == "pyg.gcn_norm" for step in program.steps
    )


def _check_codes(graphs: Graphs, name: str, counts: list[int | None]) -> None:
    values = getattr(graphs, name)
    values = values if isinstance(values, np.ndarray) else values.toarray()
    limits = np.array([count or 0 for count in counts])
    wrong = (limits > 0) & ((values < 0) | (values >= limits) | (values != values.round()))
    if wrong.any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        place = _place(graphs.ptr if name == "x" else graphs.edge_ptr, int(row), name)
        raise InputError(
            f"{place}[{column}] is {values[row, column]:g}, but the model's codes in that column "
            f"are the whole numbers 0 to {limits[column] - 1}. Is it the featurization that the "
            "model was trained with?",
            "unknown_category",
        )


def _place(ptr: np.ndarray, row: int, name: str) -> str:
    graph = ptr.searchsorted(row, side="right") - 1
    return f"graphs[{graph}].{name}[{row - ptr[graph]}]"
