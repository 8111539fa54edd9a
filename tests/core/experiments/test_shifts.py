from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import barabasi_albert_graph, homophily, subgraph

from core.experiments import shifts
from tests.support.builders import packed, random_graphs
from ugprompt.errors import InputError


def typed_graphs(count):
    data = random_graphs(count)
    for graph in data:
        graph.types = (torch.rand(graph.num_nodes) < torch.rand(())).long()
        graph.x[:, :2] = torch.eye(2)[graph.types]
    return data


def network():
    np.random.seed(0)
    torch.manual_seed(0)
    return Data(torch.arange(600.0)[:, None], barabasi_albert_graph(600, 4))


def test_homophily_is_pygs_edge_homophily_of_the_node_types():
    data = typed_graphs(12)
    expected = [homophily(g.edge_index, g.types) if g.num_edges else 0 for g in data]
    np.testing.assert_allclose(shifts.homophily(packed(data)), expected, atol=1e-6)


def test_density_and_clustering_of_a_triangle_with_a_tail():
    edges = torch.tensor([[0, 1, 2, 2], [1, 2, 0, 3]])
    graph = packed(Data(torch.ones(4, 1), torch.cat([edges, edges.flip(0)], 1)))
    np.testing.assert_allclose(shifts.density(graph), [4 / 6])
    np.testing.assert_allclose(shifts.clustering(graph), [1, 1, 1 / 3, 0])


@pytest.mark.parametrize("by", shifts.GRAPH_PROPERTIES)
def test_the_source_graphs_have_more_of_the_property(by):
    graphs = replace(packed(typed_graphs(400)), y=np.arange(400))
    source, target = shifts.split(graphs, by)
    assert sorted([*source.y, *target.y]) == list(range(400))
    assert source.count == 200
    values = shifts.GRAPH_PROPERTIES[by]
    assert values(source).mean() > 1.1 * values(target).mean()


@pytest.mark.parametrize("by", shifts.NODE_PROPERTIES)
def test_the_source_nodes_have_more_of_the_property_and_keep_their_edges_and_labels(by):
    data = network()
    labelled = np.arange(0, 600, 2)
    graph = replace(packed(data), nodes=labelled, y=labelled)
    halves = shifts.split(graph, by)
    rows = [half.x[:, 0].astype(int) for half in halves]
    values = shifts.NODE_PROPERTIES[by](graph)
    assert values[rows[0]].mean() > 1.1 * values[rows[1]].mean()
    assert sorted(np.concatenate(rows)) == list(range(600))
    for half, own in zip(halves, rows, strict=True):
        edges, _ = subgraph(own.tolist(), data.edge_index, relabel_nodes=True, num_nodes=600)
        np.testing.assert_array_equal(half.edge_index, edges)
        np.testing.assert_array_equal(half.y, np.where(own % 2, -1, own))


@pytest.mark.parametrize(("by", "cause"), [("pagerank", "5 graphs"), ("homophily", "node types")])
def test_a_split_that_does_not_apply_is_refused(by, cause):
    with pytest.raises(InputError, match=cause):
        shifts.split(packed(random_graphs(5)), by)
