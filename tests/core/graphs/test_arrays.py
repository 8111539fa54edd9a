"""The checks that all formats share, through the two bodies of a prediction request."""

import io
import json
import re

import msgspec
import numpy as np
import pytest

from core.graphs import GraphJson, from_json, read_npz, write_npz
from ugprompt.errors import InputError
from ugprompt.npz import to_bytes

X = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
GRAPH = {"x": X, "edge_index": [[0, 1, 1], [1, 0, 2]]}
SPARSE = {"x_data": [1, 2], "x_indices": [0, 3], "x_indptr": [0, 1, 2], "x_shape": [2, 4]}


def via_json(*graphs, **others):
    return from_json(msgspec.json.decode(json.dumps(graphs), type=list[GraphJson]), **others)


def via_npz(arrays):
    return read_npz(to_bytes(arrays))


both = pytest.mark.parametrize("via", [via_json, via_npz])


@both
@pytest.mark.parametrize(
    ("change", "field", "expected"),
    [
        ({"edge_index": [[0.0, 1.0], [1.0, 2.0]]}, "edge_index", [[0, 1], [1, 2]]),
        ({"edge_index": []}, "edge_index", [[], []]),
        ({"edge_index": [[], []], "edge_attr": []}, "ptr", [0, 3]),
        ({"edge_index": [[0, 0], [1, 2]]}, "edge_index", [[0, 0], [1, 2]]),
        ({"edge_index": [[2, 0, 0], [2, 1, 1]]}, "edge_index", [[2, 0, 0], [2, 1, 1]]),
        ({"x": [1, 2, 3]}, "x", [[1], [2], [3]]),
        ({"x": [[True], [False], [True]]}, "x", [[1], [0], [1]]),
        ({"edge_attr": [1, 2, 3]}, "edge_attr", [[1], [2], [3]]),
        ({"edge_weight": [1, 2, -3]}, "edge_weight", [1, 2, -3]),
        ({"y": [[1, 0, -1]]}, "y", [[1, 0, -1]]),
        ({"y": ["b", "a", ""]}, "y", [1, 0, -1]),
        ({"node_ids": [7, 9, 8]}, "node_ids", ["7", "9", "8"]),
    ],
)
def test_usual_forms_are_accepted(via, change, field, expected):
    graphs = via(GRAPH | change)
    np.testing.assert_array_equal(getattr(graphs, field), expected)
    assert (graphs.x.dtype, graphs.edge_index.dtype) == (np.float32, np.int64)
    assert graphs.x.flags.writeable and graphs.edge_index.flags.c_contiguous


@both
def test_edges_are_a_list_of_pairs_even_when_there_are_two(via):
    assert via({"x": X, "edges": [[0, 1], [0, 2]]}).edge_index.tolist() == [[0, 0], [1, 2]]


@both
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edge_index": [[1, 2], [2, 3]]}, "graphs[0].edge_index names node 3"),
        ({"edge_index": [[1, 2], [2, 3]]}, "Do your ids start at 1?"),
        ({"edge_index": [[0], [-1]]}, "names node -1"),
        ({"edge_index": [[0, 1], [1, 0], [1, 2]]}, "pairs as edges"),
        ({"edge_index": [[0, 1.5], [1, 0]]}, "edge_index[0][1] is 1.5"),
        ({"edges": [[0, 1]]}, "either edge_index"),
        ({"x": [[1, 2], [3, 1e39], [5, 6]]}, "graphs[0].x[1][1] is NaN, infinite"),
        ({"x": [[], [], []]}, "needs nodes and features"),
        ({"edge_weight": [1, 1e39, 1]}, "edge_weight[1] is NaN"),
        ({"edge_attr": [[1], [2]]}, "3 edges"),
        ({"y": [0, 1]}, "y has 2 labels"),
        ({"y": [0.5]}, "Regression is not supported"),
        ({"y": [-2]}, "-1 is unlabeled"),
        ({"node_ids": ["a", "b\0c", "d"]}, "NUL"),
    ],
)
def test_a_fault_is_named_with_its_place(via, change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        via(GRAPH | change)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (GRAPH | {"edge_index": [[0], [3]]}, "graphs[1].edge_index names node 3"),
        (GRAPH | {"edge_index": [[0, 1], [1]]}, "graphs[1].edge_index has 2 sources but 1"),
        ({"x": [], "edge_index": []}, "graphs[1] has no nodes"),
        ({"x": X}, "graphs[1] needs either edge_index or edges"),
        ({"x": [[1, 2], [3]], "edge_index": []}, "graphs[1].x[1] has 1 values"),
        ({"x": [[1, 2], [1e39, 3]], "edge_index": []}, "graphs[1].x[1][0]"),
        (GRAPH | {"edge_weight": [1, 1, 1]}, "graphs[0].edge_weight has 0 entries"),
    ],
)
def test_a_fault_in_one_of_several_json_graphs_names_that_graph(second, message):
    with pytest.raises(InputError, match=re.escape(message)):
        via_json(GRAPH, second, GRAPH)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ptr": [0, 2, 3]}, "[1, 2], which leaves graphs[0]"),
        ({"ptr": [0, 3, 3]}, "graphs[1] has no nodes"),
        ({"ptr": [0, 2]}, "from 0 to 3"),
        ({"batch": [1, 0, 0]}, "batch must rise"),
        ({"x": [[1], [np.nan], [3]]}, "graphs[0].x[1][0]"),
        ({"x": np.array([{}, {}, {}])}, "never unpickled"),
        ({"nodes": [0, 3]}, "nodes[1] is 3"),
        ({"pairs": [[0], [5]]}, "pairs[1][0] is 5"),
        ({"format": 2}, "the version that this server reads"),
    ],
)
def test_a_fault_in_packed_arrays_is_named(change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        via_npz(GRAPH | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x_shape": [1000, 4]}, "1000 rows"),
        ({"x_shape": [2, 3]}, "x_indices[1] is 3"),
        ({"x_indptr": [0, 3, 2]}, "x_indptr must rise"),
        ({"x_data": [1, np.inf]}, "graphs[0].x[1][3]"),
    ],
)
def test_a_sparse_matrix_that_lies_is_refused(change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        via_npz(SPARSE | {"edge_index": []} | change)


def test_edges_in_any_order_are_grouped_by_graph_with_their_values():
    edges = np.array([[3, 1, 2, 0], [2, 0, 3, 1]], dtype=np.int32)
    x = np.asfortranarray(np.arange(8.0).reshape(4, 2))
    graphs = via_npz({"x": x, "edge_index": edges, "batch": [0, 0, 1, 1], "edge_weight": range(4)})
    assert graphs.edge_index.tolist() == [[1, 0, 3, 2], [0, 1, 2, 3]]
    assert graphs.edge_weight.tolist() == [1, 3, 0, 2]
    assert graphs.x.tolist() == x.tolist()


def test_a_mask_chooses_nodes_and_their_labels():
    graphs = via_npz(GRAPH | {"nodes": [True, False, True], "y": [5, 6, 7]})
    assert (graphs.nodes.tolist(), graphs.y.tolist()) == ([0, 2], [5, 7])


def test_the_stored_form_keeps_everything_and_is_repeatable(tmp_path):
    names = {"node_ids": ["é", "b"], "graph_ids": ["g"], "feature_names": list("abcd")}
    graphs = via_npz(SPARSE | names | {"edges": [[0, 1]], "edge_attr": [[7]], "y": ["p", "q"]})
    write_npz(graphs, tmp_path / "first")
    write_npz(again := read_npz(tmp_path / "first"), tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert {name: getattr(again, name) for name in names} == names
    assert (again.class_names, again.edge_attr.tolist()) == (["p", "q"], [[7]])
    assert again.x.toarray().tolist() == [[1, 0, 0, 0], [0, 0, 0, 2]]
    assert np.load(io.BytesIO((tmp_path / "first").read_bytes()))["format"] == 1
