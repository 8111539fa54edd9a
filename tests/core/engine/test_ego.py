from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from torch_geometric.data import Batch, Data
from torch_geometric.utils import k_hop_subgraph

from core.engine import ego
from core.engine.ego import EgoItems
from core.scoring import score
from tests.support.builders import Stack, packed, random_graph, random_graphs
from ugprompt.errors import LimitError

CPU = torch.device("cpu")


def pyg_subgraphs(graph, centres, hops):
    subgraphs = []
    for centre in centres:
        nodes, edges, _, kept = k_hop_subgraph(centre, hops, graph.edge_index, True, len(graph.x))
        subgraphs.append(Data(graph.x[nodes], edges, edge_attr=kept.nonzero().float()))
    return Batch.from_data_list(subgraphs)


@pytest.mark.parametrize("hops", [1, 2, 3])
@pytest.mark.parametrize("ends", [1, 2])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_subgraphs_are_those_of_pyg(hops, ends, storage):
    graph = Batch.from_data_list(random_graphs(8, seed=hops))
    centres = torch.randint(graph.num_nodes, (ends, 30))
    centres[:, 0] = 0  # an isolated node, and as a pair that node twice
    numbers = np.arange(graph.num_edges, dtype=np.float32)
    items = {"nodes": centres[0].numpy()} if ends == 1 else {"pairs": centres.numpy()}
    graphs = replace(packed(graph), edge_attr=numbers[:, None], edge_weight=numbers, **items)
    order = np.random.default_rng(0).permutation(30)

    batch = EgoItems(replace(graphs, x=storage(graphs.x)), hops, CPU).batch(order)

    expected = pyg_subgraphs(graph, centres.t()[order].tolist(), hops)
    assert torch.equal(batch.ptr, expected.ptr)
    assert torch.equal(batch.x.dense(), expected.x)
    assert torch.equal(batch.edge_weight, batch.edge_attr[:, 0])
    ours, theirs = (
        sorted(zip(*each.edge_index.tolist(), each.edge_attr.tolist(), strict=True))
        for each in (batch, expected)
    )
    assert ours == theirs


def test_a_graph_classifier_scores_every_node_in_order_across_blocks(monkeypatch):
    monkeypatch.setitem(ego.BLOCK_NODES, "cpu", 40)
    stack, graph = Stack(), random_graph(50, 90)
    subgraphs = pyg_subgraphs(graph, range(50), 2)
    assert len(list(EgoItems(packed(graph), 2, CPU).blocks())) > 3
    expected = stack(subgraphs.x, subgraphs.edge_index, subgraphs.batch).softmax(1)
    np.testing.assert_allclose(score(stack.frozen(), None, packed(graph), 2), expected, atol=1e-5)


def test_subgraphs_that_would_be_enormous_are_refused_before_any_is_cut():
    leaves = torch.arange(1, 20_000)
    spokes = torch.stack([leaves, torch.zeros_like(leaves)])
    star = packed(Data(torch.ones(20_000, 1), torch.cat([spokes, spokes.flip(0)], 1)))
    assert len(EgoItems(star, 1, CPU)) == 20_000
    with pytest.raises(LimitError, match="fewer hops"):
        EgoItems(star, 2, CPU)
