"""Small PyG models and awkward graphs, and the engine's form of each."""

import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data

from core.engine import FrozenModel
from core.graphs.arrays import from_arrays
from core.models import Architecture, from_state_dict
from ugprompt.npz import pack

CONVS = {
    "gcn": gnn.GCNConv,
    "gat": gnn.GATConv,
    "sage": gnn.SAGEConv,
    "graphconv": gnn.GraphConv,
    "gin": lambda i, o: gnn.GINConv(nn.Sequential(nn.Linear(i, o), nn.ReLU(), nn.Linear(o, o))),
}
POOLS = {"mean": gnn.global_mean_pool, "sum": gnn.global_add_pool, "max": gnn.global_max_pool}


class Stack(nn.Module):
    """Two convs, a pool and a linear head, with seeded weights, frozen."""

    def __init__(self, conv="gcn", norm="none", pool="mean", features=6, classes=3, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.architecture = {"conv": conv, "norm": norm, "activation": "relu", "pool": pool}
        self.convs = nn.ModuleList([CONVS[conv](features, 16), CONVS[conv](16, 12)])
        self.norms = nn.ModuleList(
            batch_norm(w) if norm == "batch" else nn.Identity() for w in (16, 12)
        )
        self.head = nn.Linear(12, classes)
        self.eval().requires_grad_(False)

    def embed(self, x, edge_index, batch=None):
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = norm(conv(x, edge_index)).relu()
        pool = POOLS.get(self.architecture["pool"])
        return pool(x, batch) if pool else x

    def forward(self, x, edge_index, batch=None):
        return self.head(self.embed(x, edge_index, batch))

    def frozen(self, device="cpu"):
        file = from_state_dict(self.state_dict(), Architecture(**self.architecture))
        return FrozenModel(file, device)


def batch_norm(width):
    """A batch norm with statistics and weights far from the identity."""
    norm = nn.BatchNorm1d(width).eval().requires_grad_(False)
    norm.running_var.uniform_(0.5, 2)
    for tensor in (norm.running_mean, norm.weight, norm.bias):
        tensor.normal_()
    return norm


def random_graph(nodes, edges, features=6):
    """Directed. With enough edges it has a self loop, a repeated edge and an isolated node."""
    index = torch.randint(max(1, nodes - 1), (2, edges))
    if edges >= 4:
        index[1, 0], index[:, 2] = index[0, 0], index[:, 1]
    return Data(x=torch.randn(nodes, features), edge_index=index)


def random_graphs(count, features=6, seed=0):
    """The first has one node and no edges, and the second has no edges."""
    torch.manual_seed(seed)
    sizes = [(1, 0), (3, 0), *((n, 2 * n) for n in torch.randint(2, 14, (count,)).tolist())]
    return [random_graph(*size, features) for size in sizes[:count]]


def packed(data):
    return from_arrays(pack(data))
