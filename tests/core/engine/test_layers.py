"""PyG's own layers are the oracle, forward and backward."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric import nn as gnn
from torch_geometric.data import Batch as PygBatch

from core.engine import Batch
from core.engine.lowering import BATCH, POOLS, lower
from tests.support.builders import batch_norm, packed, random_graphs
from ugprompt.program.interpreter import Call, Ref, execute

pytestmark = pytest.mark.usefixtures("threads")


def mlp(i, o):
    return nn.Sequential(nn.Linear(i, o), batch_norm(o), nn.ReLU(), nn.Dropout(), nn.Linear(o, o))


FAST = {
    "gcn": gnn.GCNConv,
    "gcn without loops": lambda i, o: gnn.GCNConv(i, o, add_self_loops=False, bias=False),
    "gcn unnormalized": lambda i, o: gnn.GCNConv(i, o, normalize=False),
    "weighted gcn": gnn.GCNConv,
    "weighted gcn without loops": lambda i, o: gnn.GCNConv(i, o, add_self_loops=False),
    "sage": gnn.SAGEConv,
    "sage sum without root": lambda i, o: gnn.SAGEConv(i, o, aggr="sum", root_weight=False),
    "sage max": lambda i, o: gnn.SAGEConv(i, o, aggr="max"),
    "graphconv max": lambda i, o: gnn.GraphConv(i, o, aggr="max"),
    "gin max": lambda i, o: gnn.GINConv(mlp(i, o), eps=0.3, aggr="max"),
    "graphconv": gnn.GraphConv,
    "weighted graphconv mean": lambda i, o: gnn.GraphConv(i, o, aggr="mean"),
    "gin": lambda i, o: gnn.GINConv(mlp(i, o), eps=0.3),
    "gin mean": lambda i, o: gnn.GINConv(mlp(i, o), eps=-0.2, aggr="mean"),
    "gin with PyG's MLP": lambda i, o: gnn.GINConv(gnn.MLP([i, 7, o], act_first=True)),
    "gat": gnn.GATConv,
    "gat heads": lambda i, o: gnn.GATConv(i, o // 2, heads=2, negative_slope=0.1),
    "gat mean of heads": lambda i, o: gnn.GATConv(i, o, heads=3, concat=False),
    "gat without loops": lambda i, o: gnn.GATConv(i, o, add_self_loops=False),
}
LEFT_TO_PYG = {
    "sage min": lambda i, o: gnn.SAGEConv(i, o, aggr="min"),
    "weighted graphconv max": lambda i, o: gnn.GraphConv(i, o, aggr="max"),
    "sage normalized": lambda i, o: gnn.SAGEConv(i, o, normalize=True),
    "weighted improved gcn": lambda i, o: gnn.GCNConv(i, o, improved=True),
    "reversed flow": lambda i, o: gnn.GraphConv(i, o, flow="target_to_source"),
    "residual gat": lambda i, o: gnn.GATConv(i, o, residual=True),
}


def assert_same_value_and_gradient(ours, theirs, x):
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    upstream = torch.randn_like(theirs)
    gradients = [torch.autograd.grad(out, x, upstream)[0] for out in (ours, theirs)]
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", FAST | LEFT_TO_PYG)
@pytest.mark.parametrize(("width", "out_width"), [(6, 70), (70, 4)])
def test_a_layer_with_its_norm_and_relu_agrees_with_pyg(name, width, out_width, device):
    for seed in range(4):
        graphs = random_graphs(2 + 3 * seed, width, seed)
        for graph in graphs:
            graph.edge_weight = torch.rand(graph.num_edges) + 0.1
        conv = (FAST | LEFT_TO_PYG)[name](width, out_width).eval().requires_grad_(False)
        for key, value in conv.named_parameters():
            if key.endswith("bias"):
                value.normal_()
        conv, norm = conv.to(device), batch_norm(out_width).to(device)
        data = PygBatch.from_data_list(graphs).to(device)
        data.x.requires_grad_()
        inputs = ["x", "edge_index", *["edge_weight"] * name.startswith("weighted")]
        calls = [
            Call("conv", "conv", conv, tuple(map(Ref, inputs)), {}),
            Call("norm", "BatchNorm1d", norm, (Ref("conv"),), {}),
            Call("out", "relu", torch.relu, (Ref("norm"),), {}),
        ]
        lowered = lower(calls, kept={"out"})
        values = {key: data[key] for key in inputs}
        ours = execute(lowered, values | {BATCH.name: Batch.of(packed(graphs), device)})["out"]

        assert (lowered[0].op == "chain") == (name in FAST)
        assert_same_value_and_gradient(ours, execute(calls, values)["out"], data.x)


@pytest.mark.parametrize("name", POOLS)
def test_pooling_agrees_with_pyg_also_where_nodes_tie(name, device):
    graphs = random_graphs(9)
    data = PygBatch.from_data_list(graphs).to(device)
    x = (data.x.round() + 0.5).requires_grad_()
    ours = POOLS[name](x, Batch.of(packed(graphs), device))
    assert_same_value_and_gradient(ours, getattr(gnn, name)(x, data.batch), x)


def test_a_value_that_two_calls_read_is_not_fused_away():
    linear, x = nn.Linear(3, 3).requires_grad_(False), torch.randn(5, 3)
    calls = [
        Call("h", "Linear", linear, (Ref("x"),), {}),
        Call("active", "relu", torch.relu, (Ref("h"),), {}),
        Call("out", "add", torch.add, (Ref("h"), Ref("active")), {}),
    ]
    values = execute(lower(calls, kept={"out"}), {"x": x, BATCH.name: None})
    assert_close(values["out"], linear(x) + linear(x).relu())
