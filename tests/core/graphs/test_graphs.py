from dataclasses import replace

import numpy as np
import torch
from scipy import sparse

from core.graphs import Graphs
from core.graphs.edges import add_reverse_edges, one_way_edges
from tests.support.builders import packed, random_graphs


def described(count=6):
    data = random_graphs(count)
    for index, graph in enumerate(data):
        graph.edge_attr = torch.randn(graph.num_edges, 2)
        graph.edge_weight = torch.rand(graph.num_edges)
        graph.id, graph.y = f"g{index}", torch.tensor([index])
        graph.node_ids = [f"g{index}n{node}" for node in range(graph.num_nodes)]
    return data


def assert_same(found, expected):
    for name in Graphs.__dataclass_fields__:
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), err_msg=name)


def test_take_equals_packing_the_chosen_graphs():
    data = described()
    assert_same(packed(data).take([4, 0, 4, 2]), packed([data[i] for i in (4, 0, 4, 2)]))


def test_take_keeps_chosen_nodes_with_their_labels_and_ids():
    data = described()
    for graph in data:
        graph.nodes = torch.tensor([graph.num_nodes - 1])
    taken = packed(data).take([1, 3])
    assert_same(taken, packed([data[1], data[3]]))
    assert taken.item_ids("node") == [data[1].node_ids[-1], data[3].node_ids[-1]]
    assert taken.item_ids("graph") == ["g1", "g3"]


def test_concat_equals_packing_all_graphs():
    data = described()
    assert_same(Graphs.concat([packed(data[:2]), packed(data[2]), packed(data[3:])]), packed(data))


def test_concat_fills_in_what_a_part_leaves_out():
    plain = packed({"x": [1, 2], "edges": [[0, 1]]})
    rich = packed({"x": [3, 4], "edges": [[1, 0]], "edge_weight": [5], "nodes": [1]})
    joined = Graphs.concat([plain, replace(rich, x=sparse.csr_array(rich.x))])
    assert joined.x.toarray().ravel().tolist() == [1, 2, 3, 4]
    assert joined.edge_weight.tolist() == [1, 5]
    assert joined.nodes.tolist() == [0, 1, 3]


def test_reverse_edges_are_added_only_where_they_are_missing():
    edges = [[0, 1], [1, 0], [1, 1], [1, 2], [4, 3]]
    graphs = packed({"x": [0] * 5, "ptr": [0, 3, 5], "edges": edges, "edge_weight": range(5)})
    assert one_way_edges(graphs).tolist() == [False, False, False, True, True]
    whole = add_reverse_edges(graphs)
    assert whole.edge_index.T.tolist() == [*edges[:4], [2, 1], [4, 3], [3, 4]]
    assert whole.edge_weight.tolist() == [0, 1, 2, 3, 3, 4, 4]
