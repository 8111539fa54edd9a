"""However a batch is cut, its items get the outputs that PyG gives them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from torch.testing import assert_close
from torch_geometric.data import Batch as PygBatch
from torch_geometric.utils import is_undirected, to_undirected

from core.engine import Batch, Features, items_of, masked, nodes, without_edges
from core.engine import items as graph_items
from core.engine.replay import FilledBatches
from core.prompts import TokenPrompt
from core.scoring import outputs
from tests.support.builders import CONVS, Stack, packed, random_graph, random_graphs


def pyg_logits(stack, graphs, prompt=None):
    data = PygBatch.from_data_list(graphs)
    x = data.x if prompt is None else data.x + (data.x @ prompt.T).softmax(1) @ prompt
    return stack(x, data.edge_index, data.batch)


@pytest.mark.parametrize("conv", CONVS)
@pytest.mark.parametrize("features", [6, 40])
@pytest.mark.parametrize("sparse", [False, True])
def test_chosen_graphs_give_pygs_logits_and_prompt_gradient(conv, features, sparse, device):
    stack, graphs = Stack(conv, "batch", features=features), random_graphs(12, features)
    for graph in graphs:
        graph.x = graph.x.relu()
    data, model, chosen = packed(graphs), stack.frozen(device), np.array([7, 0, 11, 1, 7])
    data = replace(data, x=csr_array(data.x)) if sparse else data
    prompt = TokenPrompt(features, 4).to(device)

    ours = prompt(model, items_of(model, data).batch(chosen)).logits.cpu()
    theirs = pyg_logits(stack, [graphs[i] for i in chosen], prompt.tokens.cpu())

    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(out.sin().sum(), prompt.tokens)[0] for out in (ours, theirs)]
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_chosen_graphs_bring_their_own_edges():
    graphs = random_graphs(6)
    for graph in graphs:
        graph.edge_attr = torch.randn(graph.num_edges, 2)
    batch = items_of(Stack().frozen(), packed(graphs)).batch(np.array([4, 1, 2]))
    expected = PygBatch.from_data_list([graphs[4], graphs[1], graphs[2]])
    for name in ("edge_index", "edge_attr", "batch", "ptr"):
        assert_close(getattr(batch, name), expected[name])


def test_blocks_cover_every_graph_in_order(monkeypatch):
    monkeypatch.setitem(graph_items.BLOCK_NODES, "cpu", 10)
    stack, graphs = Stack(), random_graphs(30)
    items = items_of(model := stack.frozen(), packed(graphs))
    assert len(list(items.blocks())) > 5
    assert_close(outputs(model, None, items).logits, pyg_logits(stack, graphs))


@pytest.mark.parametrize("conv", CONVS)
@pytest.mark.parametrize("pool", ["mean", "max"])
def test_filling_a_batch_to_a_fixed_shape_changes_no_output(conv, pool, device):
    stack, graphs = Stack(conv, pool=pool), random_graphs(12)
    model, order = stack.frozen(device), np.arange(12)
    batches = FilledBatches(items_of(model, packed(graphs)), [order], 2)
    shapes = set()
    for chosen in np.split(order, 6):
        batch = batches(torch.from_numpy(chosen).to(device))
        shapes.add((batch.x.shape, batch.edge_index.shape))
        expected = pyg_logits(stack, [graphs[i] for i in chosen])
        assert_close(model.run(batch).logits.cpu(), expected, atol=1e-4, rtol=1e-4)
    assert len(shapes) == 1


@pytest.mark.parametrize("conv", CONVS)
def test_a_graph_too_large_for_one_pass_is_cut_into_exact_neighbourhoods(conv, device, monkeypatch):
    monkeypatch.setitem(nodes.WHOLE_PASS_BYTES, device.type, 0)
    monkeypatch.setattr(nodes, "NEIGHBOURHOOD_ITEMS", 4)
    stack, graph = Stack(conv, pool="none"), random_graph(300, 600)
    data, wanted = packed([graph]), np.array([299, 5, 17, 5, *graph.edge_index[1, :6]])
    data = replace(data, x=csr_array(data.x), nodes=wanted)
    items = items_of(model := stack.frozen(device), data)

    assert all(block.x.sparse and block.x.shape[0] < 100 for block in items.blocks())
    expected = stack(graph.x, graph.edge_index)[wanted]
    assert_close(outputs(model, None, items).logits.cpu(), expected, atol=1e-4, rtol=1e-4)


def test_a_mask_zeroes_single_entries_independently_and_anew_each_time(device):
    torch.manual_seed(0)
    x = Features(torch.ones(2000, 16, device=device))
    kept = torch.cat([masked(x, 0.3).dense(), masked(x, 0.3).dense()], 1)
    assert kept.unique().tolist() == [0, 1]
    assert (kept.mean(0) - 0.7).abs().max() < 0.05
    assert torch.corrcoef(kept.t()).fill_diagonal_(0).abs().max() < 0.1


def test_a_dropped_edge_goes_in_both_directions(device):
    torch.manual_seed(0)
    graph = random_graph(200, 1000)
    graph.edge_index = to_undirected(graph.edge_index)
    kept = without_edges(Batch.of(packed([graph]), device), 0.3).edge_index
    assert is_undirected(kept)
    assert kept.shape[1] / graph.num_edges == pytest.approx(0.7, abs=0.05)
