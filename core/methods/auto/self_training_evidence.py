"""What linked nodes say of each other when the frozen model reads each of them alone.

Read alone, two linked nodes are separate witnesses: neither prediction has seen the other node.
"""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from core.engine import Batch, Features, FrozenModel, Links

MOST_EDGES = 200_000


class Presumptions(NamedTuple):
    #: The correlation between the logits that two halves of a node's features give.
    redundancy: float
    #: The part of that covariance that remains when the halves come from linked nodes. Noise in
    #: the features cancels, so it estimates the homophily of the classes: 0 is chance, 1 perfect.
    homophily: float


class Votes(NamedTuple):
    """Of the nodes whose class a prompt changes, how far their neighbours prefer the new class."""

    margin: float  # from -1 to 1
    errors: float  # the margin, in standard errors


class Witnesses:
    def __init__(self, model: FrozenModel, batch: Batch) -> None:
        index, attr, weight = batch.links.edges()
        kept = torch.randperm(index.shape[1], device=index.device)[:MOST_EDGES]
        index = index[:, kept]
        self.nodes, (self.source, self.target) = index[:, index[0] != index[1]].unique(
            return_inverse=True
        )
        size = len(self.nodes)
        ptr = torch.arange(size + 1, device=index.device)
        # A node that is its own neighbour looks more familiar to a model than one with none.
        attr, weight = (_repeat_first(part, size) for part in (attr, weight))
        self.model, self.x = model, model.features(batch).rows(self.nodes)
        self._alone = Batch(self.x, ptr, Links(ptr[:-1].repeat(2, 1), size, attr, weight))

    def __len__(self) -> int:
        return len(self.nodes)

    def presumptions(self, mean: Tensor) -> Presumptions:
        """`mean` [d] stands in for the features that a half leaves out."""
        half = (torch.randperm(len(mean), device=mean.device) % 2).float()
        views = [self._read(self.x.scaled(m).shifted(mean * (1 - m))) for m in (half, 1 - half)]
        views = [view - view.mean(1, keepdim=True) for view in views]
        first, second = (view - view[self.target].mean(0) for view in views)
        own_first, own_second = first[self.target], second[self.target]
        within = (own_first * own_second).sum()
        across = (own_first * second[self.source] + own_second * first[self.source]).sum() / 2
        ratios = within / (own_first.norm() * own_second.norm()), across / within
        return Presumptions(*(float(ratio.nan_to_num(0, 0, 0)) for ratio in ratios))

    def votes(self, attention: Tensor, tokens: Tensor) -> Votes:
        """The neighbours vote as the model reads them without the prompt.

        Prompted neighbours would agree more with any prompt that finds clusters, right or wrong.
        """
        before, old = self._before, self._before.argmax(1)
        new = self._read(self.x.plus(attention[self.nodes], tokens)).argmax(1)
        source, target = self.source, self.target
        ballots = before[source, new[target]] - before[source, old[target]]
        voters = torch.bincount(target, minlength=len(self))
        margins = ballots.new_zeros(len(self)).index_add_(0, target, ballots) / voters
        margins = margins[(old != new) & (voters > 0)]
        figures = margins.mean(), margins.sum() / margins.norm()
        return Votes(*(float(figure.nan_to_num(0, 0, 0)) for figure in figures))

    @cached_property
    def _before(self) -> Tensor:
        return self._read(self.x).softmax(1)

    def _read(self, x: Features) -> Tensor:
        return self.model.run(self._alone, x).logits


def _repeat_first(rows: Tensor | None, count: int) -> Tensor | None:
    return None if rows is None else rows[:1].repeat_interleave(count, dim=0)
