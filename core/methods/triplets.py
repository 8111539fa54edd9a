"""GraphPrompt's unlabeled examples: a node, a neighbour, and a node that is no neighbour."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from core.engine import Batch
from core.graphs import Graphs
from ugprompt.errors import InputError


def draw_triplets(batch: Batch, count: int) -> Tensor:
    """[3, at most `count`] rows v, a, b of one graph, where v and a are linked and v and b not."""
    edges, size = batch.edge_index, batch.links.size
    node, neighbour = edges[:, torch.randperm(edges.shape[1], device=edges.device)[:count]]
    graph = batch.batch[node]
    offset = torch.randint(2**62, node.shape, device=edges.device) % batch.ptr.diff()[graph]
    other = batch.ptr[graph] + offset
    linked = torch.isin(pair_keys(node, other, size), pair_keys(edges[0], edges[1], size))
    return torch.stack([node, neighbour, other])[:, ~linked & (node != other) & (node != neighbour)]


def pair_keys(first: Tensor, second: Tensor, size: int) -> Tensor:
    """One number for each pair of nodes, whichever comes first."""
    return torch.minimum(first, second) * size + torch.maximum(first, second)


def keep_edges(graphs: Graphs, kept: np.ndarray) -> Graphs:
    """The same graphs with only the edges that the mask `kept` marks."""
    parts = graphs.edge_attr, graphs.edge_weight
    attr, weight = (None if part is None else part[kept] for part in parts)
    index = graphs.edge_index.compress(kept, axis=1)
    return replace(graphs, edge_index=index, edge_attr=attr, edge_weight=weight)


def check_links(graphs: Graphs) -> None:
    source, target = graphs.edge_index
    if (source == target).all():
        raise InputError("This method learns from the graphs' edges, but they have none.")
