"""The layers that a program may hold."""

from typing import Any

from torch import nn
from torch_geometric import nn as gnn

LAYERS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(nn.Linear, nn.BatchNorm1d, nn.LayerNorm, nn.ReLU, nn.Tanh),
        *(nn.ELU, nn.GELU, nn.LeakyReLU, nn.SELU, nn.SiLU),
        *(gnn.GCNConv, gnn.GATConv, gnn.SAGEConv, gnn.GINConv, gnn.GraphConv),
    )
}
LAYERS["Sequential"] = lambda layers: nn.Sequential(*layers)
