"""Trains a plain PyG classifier on labelled graphs: the model that a prompt later adapts."""

import copy
import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric import nn as gnn

from core.engine import GCN, Batch, Features, GraphItems, Items, masked
from core.engine.ego import EgoItems
from core.graphs import Graphs
from core.models import Architecture
from ugprompt.errors import InputError

CONVS = {"gcn": gnn.GCNConv, "gat": gnn.GATConv}
BATCH_SIZE = 64
DROPOUT = 0.3


@dataclass(frozen=True)
class Recipe:
    conv: Literal["gcn", "gat"] = "gcn"
    width: int = 64
    layers: int = 3
    epochs: int = 100
    learning_rate: float = 0.01
    hops: int = 2  # where the items are nodes or pairs

    @property
    def architecture(self) -> Architecture:
        return Architecture(conv=self.conv, norm="none", activation="relu", pool="mean")


class Classifier(nn.Module):
    """UGPrompt's base model: convs with ReLU, mean pooling and a linear head."""

    def __init__(self, recipe: Recipe, features: int, classes: int) -> None:
        super().__init__()
        widths = [features] + [recipe.width] * recipe.layers
        self.convs = nn.ModuleList(CONVS[recipe.conv](*pair) for pair in pairwise(widths))
        self.head = nn.Linear(recipe.width, classes)

    def forward(self, batch: Batch) -> Tensor:
        x = batch.x.dense()
        for conv in self.convs:
            if isinstance(conv, gnn.GCNConv):  # the same, without normalizing again at each call
                x = (batch.adjacency(GCN) @ conv.lin(x) + conv.bias).relu()
            else:
                x = conv(x, batch.edge_index).relu()
            if self.training:  # dropout, with the engine's much quicker random masks
                x = x * masked(Features(torch.full_like(x, 1 / (1 - DROPOUT))), DROPOUT).dense()
        return self.head(gnn.global_mean_pool(x, batch.batch, batch.count))


def _chunks(items: np.ndarray) -> list[np.ndarray]:
    return np.array_split(items, math.ceil(len(items) / BATCH_SIZE))


def train_classifier(
    module: nn.Module,
    items: Items,
    labels: np.ndarray,
    parts: tuple[np.ndarray, np.ndarray],
    epochs: int,
    learning_rate: float,
) -> None:
    """Trains on the first of `parts`, and keeps the epoch that is most accurate on the second."""
    y = torch.from_numpy(labels).to(items.device)
    train, validation = (
        [(items.batch(chunk), y[chunk]) for chunk in _chunks(part)] for part in parts
    )
    optimizer = torch.optim.Adam(module.parameters(), learning_rate, fused=True)
    best, best_correct = module.state_dict(), -1
    for _ in range(epochs):
        module.train()
        for position in torch.randperm(len(train)).tolist():
            batch, truth = train[position]
            optimizer.zero_grad()
            F.cross_entropy(module(batch), truth).backward()
            optimizer.step()
        module.eval()
        with torch.no_grad():
            correct = sum(int((module(b).argmax(1) == truth).sum()) for b, truth in validation)
        if correct >= best_correct:
            best, best_correct = copy.deepcopy(module.state_dict()), correct
    module.load_state_dict(best)


def needs_hops(graphs: Graphs) -> bool:
    """Whether the items are nodes or pairs, which a graph classifier sees as subgraphs."""
    return graphs.nodes is not None or graphs.pairs is not None or graphs.count == 1


def train_source(
    graphs: Graphs,
    recipe: Recipe,
    seed: int = 0,
    device: str = "cpu",
    parts: tuple[np.ndarray, np.ndarray] | None = None,
) -> dict[str, Tensor]:
    """A state dict that the service takes with `recipe.architecture`.

    `parts` are the training and the validation items; by default 9 to 1 of the labelled ones.
    """
    torch.manual_seed(seed)
    labels, on = graphs.y, torch.device(device)
    items = EgoItems(graphs, recipe.hops, on) if needs_hops(graphs) else GraphItems(graphs, on)
    if labels is None or labels.shape != (len(items),) or (labels >= 0).sum() < 2:
        raise InputError("A source model needs `y`: one class for each of at least two items.")
    if parts is None:
        known = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))
        held_out = math.ceil(len(known) / 10)
        parts = known[held_out:], known[:held_out]
    module = Classifier(recipe, graphs.x.shape[1], max(2, int(labels.max()) + 1)).to(on)
    train_classifier(module, items, labels, parts, recipe.epochs, recipe.learning_rate)
    return module.cpu().state_dict()
