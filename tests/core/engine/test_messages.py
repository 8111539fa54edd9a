"""Recorded layers on the edge kernels, beside PyG's own."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric import nn as gnn
from torch_geometric import utils
from torch_geometric.data import Batch as PygBatch

from core.engine import Batch, Features, FrozenModel, messages
from core.engine.lowering import BATCH, lower, needed
from tests.support.builders import packed, random_graphs
from ugprompt.program.export import record
from ugprompt.program.functions import FUNCTIONS
from ugprompt.program.interpreter import Call, Ref, execute

WIDTH, EDGE = 84, 3


class Mean(gnn.MessagePassing):
    def __init__(self):
        super().__init__(aggr="mean")

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        return (x_i[:, :1] + 1).relu() * x_j.relu()


class Indexed(nn.Module):
    def forward(self, x, edge_index):
        source, target = edge_index
        weight = (x[source] * x[target]).sum(-1).tanh()
        return utils.scatter(x[source] * weight[:, None], target, 0, x.size(0))


# Each layer with the operations that it must run on.
LAYERS = {
    "gine": (lambda: gnn.GINEConv(nn.Linear(WIDTH, WIDTH), edge_dim=EDGE), "send"),
    "gatv2": (lambda: gnn.GATv2Conv(WIDTH, WIDTH), "scores softmax send"),
    "gatv2 heads": (lambda: gnn.GATv2Conv(WIDTH, 21, 4, negative_slope=0.3), "scores softmax send"),
    "gatv2 edges": (lambda: gnn.GATv2Conv(WIDTH, 42, 2, edge_dim=EDGE), "scores softmax send"),
    "transformer": (lambda: gnn.TransformerConv(WIDTH, 28, 3), "dots softmax send"),
    "transformer edges": (lambda: gnn.TransformerConv(WIDTH, 42, 2, edge_dim=EDGE), "softmax send"),
    "cheb": (lambda: gnn.ChebConv(WIDTH, WIDTH, 3), "send"),
    "appnp": (lambda: gnn.APPNP(3, 0.1), "send"),
    "agnn": (gnn.AGNNConv, "dots softmax send"),
    "mean": (Mean, "average"),
    "indexed": (Indexed, "dots send"),
}


class Twice(nn.Module):
    def __init__(self, make, reads_edges):
        super().__init__()
        self.convs, self.head = nn.ModuleList([make(), make()]), nn.Linear(WIDTH, 3)
        self.reads_edges = reads_edges

    def forward(self, data):
        x = data.x
        for conv in self.convs:
            x = conv(x, data.edge_index, *[data.edge_attr] * self.reads_edges).tanh()
        return self.head(gnn.global_add_pool(x, data.batch))


def graphs_with_edge_features(count, seed):
    graphs = random_graphs(count, WIDTH, seed)
    for graph in graphs:
        graph.x, graph.edge_attr = graph.x / 3, torch.randn(graph.num_edges, EDGE)
    return graphs


@pytest.mark.parametrize("name", LAYERS)
def test_a_recorded_layer_runs_on_kernels_and_agrees_with_pyg(name, threads, monkeypatch):
    torch.manual_seed(0)
    make, expected = LAYERS[name]
    module = Twice(make, name == "gine" or name.endswith("edges")).eval().requires_grad_(False)
    model = FrozenModel(record(module, graphs_with_edge_features(6, 0)))
    fused = [call.function for call in model._body.calls if call.op == "messages"]
    assert {part.operation.__name__ for part in fused} == set(expected.split())
    if torch.get_num_threads() == 1:
        monkeypatch.delattr(messages, "execute")

    for seed in (1, 2):
        graphs = graphs_with_edge_features(9, seed)
        data, batch = PygBatch.from_data_list(graphs), Batch.of(packed(graphs), "cpu")
        data.x.requires_grad_()
        ours, theirs = model.run(batch, Features(data.x)).logits, module(data)
        assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
        gradients = [torch.autograd.grad(out.sin().sum(), data.x)[0] for out in (ours, theirs)]
        assert_close(*gradients, atol=1e-4, rtol=1e-4)


def call(out, op, *args):
    return Call(out, op, FUNCTIONS[op], args, {})


def weighted_sum(dim, **values):
    """What the lowered calls give, and what the recorded ones give."""
    calls = [
        call("rows", "index_select", Ref("x"), dim, Ref("source")),
        call("weighted", "mul", Ref("rows"), Ref("weight")),
        call("out", "pyg.scatter", Ref("weighted"), Ref("target"), dim, 3),
    ]
    (fused,) = needed(lower(calls, {"out"}), {"out"}, "")
    given = {"x": torch.randn(3, 3), "weight": torch.randn(3, 1)} | values
    given = {"source": torch.tensor([0, 2, 2]), "target": torch.tensor([1, 1, 0])} | given
    return (execute(each, dict(given))["out"] for each in ([fused], calls))


@pytest.mark.parametrize(
    ("dim", "values"),
    [
        (0, {"weight": 2.0}),
        (0, {"weight": torch.arange(3.0)}),
        (0, {"weight": torch.arange(9.0).view(3, 3)}),
        (0, {"x": torch.arange(3.0), "weight": torch.arange(3.0)}),
        (0, {"x": torch.arange(9).view(3, 3)}),
        (0, {"source": torch.tensor([1]), "weight": torch.arange(3.0)[:, None]}),
        (-2, {"x": torch.arange(27.0).view(3, 3, 3), "weight": torch.arange(3.0).view(3, 1, 1)}),
    ],
)
def test_arguments_that_kernels_cannot_take_give_what_was_recorded(dim, values):
    assert_close(*weighted_sum(dim, **values))


@pytest.mark.parametrize("side", ["source", "target"])
@pytest.mark.parametrize("index", [3, -4, 2**32])
def test_an_index_outside_the_nodes_is_refused(side, index):
    with pytest.raises((IndexError, RuntimeError), match=r"out of (range|bounds)"):
        next(weighted_sum(0, **{side: torch.tensor([0, index, 1])}))


def test_self_loops_are_added_once_for_the_same_edges_and_anew_for_others():
    batch = Batch.of(packed(random_graphs(4)), "cpu")
    calls = [
        call(out, "pyg.add_self_loops", Ref(edges), None, None, size)
        for out, edges, size in [("a", "e", 99), ("b", "e", 99), ("c", "e", 98), ("d", "f", 98)]
    ]
    given = {"e": batch.edge_index, "f": batch.edge_index.flip(0), BATCH.name: batch}
    ours, theirs = execute(lower(calls, set()), dict(given)), execute(calls, dict(given))
    assert ours["a"] is ours["b"]
    assert_close([ours[name][0] for name in "abcd"], [theirs[name][0] for name in "abcd"])
