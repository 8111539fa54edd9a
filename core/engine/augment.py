"""The random views of a batch that consistency training compares."""

import torch
from torch import Tensor

from core.engine import kernels
from core.engine.batch import Batch
from core.engine.sparse import SparseMatrix
from ugprompt.prompts import Features


def masked(x: Features, rate: float, random: torch.Generator | None = None) -> Features:
    """Zeroes each entry with probability `rate`; of sparse features, each stored entry."""
    if rate == 0:
        return x
    if not x.sparse:
        return Features(_drop(x.dense(), rate, random))
    base = SparseMatrix(x.base.pattern, _drop(x.base.values, rate, random))
    return Features(base, x.gain, x.offset, x.terms)


def without_edges(batch: Batch, rate: float, random: torch.Generator | None = None) -> Batch:
    """Drops each edge with probability `rate`, both of its directions together."""
    source, target = batch.edge_index
    pair = torch.minimum(source, target) * batch.links.size + torch.maximum(source, target)
    pairs, position = pair.unique(return_inverse=True)
    return batch.with_edges(
        (torch.rand(len(pairs), device=pair.device, generator=random) >= rate)[position]
    )


def _drop(values: Tensor, rate: float, random: torch.Generator | None) -> Tensor:
    if values.requires_grad or not values.is_cpu:
        return values * (torch.rand(values.shape, device=values.device, generator=random) >= rate)
    seed = torch.empty((), dtype=torch.int64).random_(generator=random).item()
    array = values.numpy()
    return torch.from_numpy(kernels.drop(array.ravel(), rate, seed).reshape(array.shape))
