"""The model and the graphs, in plain PyG. The peers import this in their own environment."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv, global_mean_pool

FEATURES, WIDTH, CLASSES, TOKENS = 21, 64, 6, 20
NODES, EDGES = 33, 62  # the mean graph of ENZYMES, with each edge listed both ways
ARCHITECTURE = {"conv": "gcn", "activation": "relu", "pool": "mean"}


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.convs = nn.ModuleList(GCNConv(width, WIDTH) for width in (FEATURES, WIDTH, WIDTH))
        self.head = nn.Linear(WIDTH, CLASSES)
        self.eval().requires_grad_(False)

    @torch.inference_mode()
    def forward(
        self, tokens: Tensor, x: Tensor, edge_index: Tensor, batch: Tensor | None
    ) -> Tensor:
        x = x + (x @ tokens.T).softmax(1) @ tokens
        for conv in self.convs:
            x = conv(x, edge_index).relu()
        return self.head(global_mean_pool(x, batch)).softmax(1)


def make_tokens(seed: int = 0) -> Tensor:
    return torch.randn(TOKENS, FEATURES, generator=torch.Generator().manual_seed(seed))


def make_graphs(count: int) -> list[Data]:
    torch.manual_seed(0)
    ends = torch.randint(NODES, (count, 2, EDGES))
    return [
        Data(x=torch.randn(NODES, FEATURES), edge_index=torch.cat([edges, edges.flip(0)], 1))
        for edges in ends
    ]


class Scorer:
    """What a peer runs: one thread, and its own collation, which is quicker than PyG's."""

    def __init__(self) -> None:
        torch.set_num_threads(1)
        self._model, self._tokens = Classifier(), make_tokens()

    def one(self, x: list[list[float]], edge_index: list[list[int]]) -> list[float]:
        scores = self._model(self._tokens, torch.tensor(x), torch.tensor(edge_index), None)
        return scores[0].tolist()

    def many(self, graphs: Sequence[dict[str, Any]]) -> list[list[float]]:
        sizes = torch.tensor([len(graph["x"]) for graph in graphs])
        placed = zip(graphs, (sizes.cumsum(0) - sizes).tolist(), strict=True)
        x = torch.tensor([row for graph in graphs for row in graph["x"]])
        edge_index = torch.cat([torch.tensor(g["edge_index"]) + start for g, start in placed], 1)
        return self._model(self._tokens, x, edge_index, torch.repeat_interleave(sizes)).tolist()
