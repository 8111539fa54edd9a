"""Small trained classifiers whose classes show in their features, and graphs to shift."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.data import Batch, Data

from core.methods.config import JobConfig, check_job
from core.methods.jobs import run_job
from core.profiles import make_profile
from core.scoring import score
from tests.support.builders import Stack, packed

CLASS_MEANS = torch.tensor([[1.0, 0, -1, 0, 1, 0], [-1, 1, 0, 0, 0, 1], [0, -1, 1, 1, -1, -1]])
EVEN, SKEWED, ONE_CLASS = (1, 1, 1), (8, 1, 1), (1, 0, 0)
GAIN = np.float32([2, 0.5, 1.5, 0.6, 1, 2])
OFFSET = np.float32([2, -1.5, -1, 1, 1.5, -1])


def draw(kind, shares=EVEN, count=150, seed=1):
    """Rings. `kind` is "continuous", "one-hot" or "counts"."""
    torch.manual_seed(seed)
    graphs = []
    for y in torch.multinomial(torch.tensor(shares).float(), count, replacement=True):
        ring = torch.arange(int(torch.randint(8, 14, ())))
        edges = torch.stack([ring, ring.roll(1)])
        means = CLASS_MEANS[y].expand(len(ring), -1)
        x = means + torch.randn(means.shape)
        if kind == "one-hot":
            x = F.one_hot(x.argmax(1), 6).float()
        elif kind == "counts":
            x = torch.poisson(2 + means)
        graphs.append(Data(x=x, edge_index=torch.cat([edges, edges.flip(0)], 1), y=y[None]))
    return graphs


def source(kind):
    return draw(kind, count=240, seed=0)


@cache
def trained(kind, norm="none", pool="mean"):
    batch, stack = Batch.from_data_list(source(kind)), Stack("gcn", norm, pool)
    y = batch.y[batch.batch] if pool == "none" else batch.y
    optimizer = torch.optim.Adam(stack.train().requires_grad_().parameters(), 0.02)
    for step in range(90):
        optimizer.zero_grad()
        F.cross_entropy(stack(batch.x, batch.edge_index, batch.batch), y).backward()
        if step < 50:  # the rest let the batch norms' statistics settle
            optimizer.step()
    return stack.eval().requires_grad_(False)


def drifted(x):
    return x * GAIN + OFFSET


class Shifted:
    """Runs `auto` on shifted graphs, and scores it on other graphs with the same shift."""

    def __init__(self, kind, change=None, shares=EVEN, norm="none", pool="mean", model=None):
        self.model = model or trained(kind, norm, pool).frozen()
        parts = source(kind), draw(kind, shares), draw(kind, shares, seed=2)
        self.reference, self.target, self.test = map(packed, parts)
        for name in ("reference", "target", "test"):
            graphs = getattr(self, name)
            if change and name != "reference":
                graphs = replace(graphs, x=change(graphs.x).astype(np.float32))
            if pool == "none":
                graphs = replace(graphs, y=np.repeat(graphs.y, np.diff(graphs.ptr)))
            setattr(self, name, graphs)

    def adapt(self, reference=False, **config):
        profile = make_profile(self.model, self.reference) if reference else None
        check_job(JobConfig(**config), self.model.program, self.target, profile)
        outcome = run_job(JobConfig(**config), self.model, self.target, profile)
        self.prompt, self.report = outcome.adapter, outcome.report
        return self

    def accuracy(self, prompt):
        scores = score(self.model, prompt, self.test)
        guess = scores > 0.5 if self.model.independent else scores.argmax(1)
        return (guess == self.test.y).mean()

    def assert_repaired(self, to=0.9):
        assert self.report.verdict == "adapted", self.report.reason
        assert self.accuracy(None) < to - 0.1
        assert self.accuracy(self.prompt) >= to

    def assert_unchanged(self, saying):
        assert self.report.verdict == "unchanged"
        assert saying in self.report.reason
        assert not any(candidate.kept for candidate in self.report.candidates)
