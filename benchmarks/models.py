"""Untrained PyG classifiers, which cost what trained ones do, and generated graphs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data

CLASSES = 4
EDGE_FEATURES = 3


def _mlp(width: int, out_width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, out_width), nn.ReLU(), nn.Linear(out_width, out_width))


CONVS: dict[str, Callable[[int, int], nn.Module]] = {
    "gcn": gnn.GCNConv,
    "gat": gnn.GATConv,
    "sage": gnn.SAGEConv,
    "graphconv": gnn.GraphConv,
    "gin": lambda i, o: gnn.GINConv(_mlp(i, o)),
    "gat, 4 heads": lambda i, o: gnn.GATConv(i, o // 4, heads=4),
    "sage, max": partial(gnn.SAGEConv, aggr="max"),
    "gine": lambda i, o: gnn.GINEConv(_mlp(i, o), edge_dim=EDGE_FEATURES),
    "gatv2": gnn.GATv2Conv,
    "transformer": gnn.TransformerConv,
    "cheb": partial(gnn.ChebConv, K=2),
}


class Classifier(nn.Module):
    """Three layers, a mean pool and a linear head, frozen."""

    def __init__(
        self,
        conv: str,
        features: int,
        width: int,
        *,
        norm: Callable[[int], nn.Module] = nn.Identity,
        activation: Callable[[], nn.Module] = nn.ReLU,
        residual: bool = False,
        jumping: bool = False,
        pooled: bool = True,
    ) -> None:
        super().__init__()
        self.convs = nn.ModuleList(CONVS[conv](i, width) for i in (features, width, width))
        self.norms = nn.ModuleList(norm(width) for _ in self.convs)
        self.activation, self.dropout = activation(), nn.Dropout()
        self.residual, self.jumping, self.reads_edges = residual, jumping, conv == "gine"
        self.pooled = pooled
        self.head = nn.Linear(width * len(self.convs) if jumping else width, CLASSES)
        self.eval().requires_grad_(False)

    def embed(self, x: Tensor, data: Data) -> Tensor:
        edges, outputs = [data.edge_index, *[data.edge_attr] * self.reads_edges], []
        for conv, norm in zip(self.convs, self.norms, strict=True):
            out = self.dropout(self.activation(norm(conv(x, *edges))))
            outputs.append(x := x + out if self.residual and outputs else out)
        x = torch.cat(outputs, 1) if self.jumping else x
        return gnn.global_mean_pool(x, data.batch) if self.pooled else x

    def forward(self, data: Data) -> Tensor:
        return self.head(self.embed(data.x, data))


_VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "gin, batch norm": ("gin", {"norm": nn.BatchNorm1d}),
    "gin, jumping": ("gin", {"jumping": True}),
    "gcn, residual": ("gcn", {"residual": True}),
    "gcn, leaky relu": ("gcn", {"activation": nn.LeakyReLU}),
    "gcn, of nodes": ("gcn", {"pooled": False}),
    "gat, elu": ("gat, 4 heads", {"activation": nn.ELU}),
    "sage, layer norm": ("sage", {"norm": nn.LayerNorm, "activation": nn.GELU}),
}
#: Each takes the number of features and the width.
MODELS: dict[str, Callable[[int, int], Classifier]] = {
    **{conv: partial(Classifier, conv) for conv in CONVS},
    **{name: partial(Classifier, conv, **options) for name, (conv, options) in _VARIANTS.items()},
}


def generate(count: int, nodes: int, features: int) -> list[Data]:
    graphs = []
    for size in torch.randint(nodes // 2, 3 * nodes // 2, (count,)).tolist():
        edges = torch.randint(size, (2, 2 * size))
        index, attr = torch.cat([edges, edges.flip(0)], 1), torch.randn(2 * size, EDGE_FEATURES)
        graphs.append(Data(torch.randn(size, features), index, attr.repeat(2, 1)))
    return graphs
