"""The part of the target on which repairs are worked out and judged, and the outcome of each."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from core.engine import Batch, Output
from core.methods.task import Task
from core.profiles import item_rows
from core.prompts import InputPrompt
from ugprompt.columns import Columns
from ugprompt.report import Candidate

LEAST_ITEMS = 20
MOST_ITEMS = {"graph": 1024, "node": 8192}
MOST_ROWS = 32_768
MOST_TRAINING_ROWS = 4096


@dataclass
class Trial:
    """A candidate. It may have a prompt that was not kept, which labels can still speak for."""

    name: str
    reason: str
    prompt: InputPrompt | None = None
    kept: bool = False
    evidence: dict[str, float] = field(default_factory=dict)

    def candidate(self) -> Candidate:
        evidence = {name: value for name, value in self.evidence.items() if np.isfinite(value)}
        return Candidate(name=self.name, kept=self.kept, reason=self.reason, evidence=evidence)


class Sample:
    def __init__(self, task: Task) -> None:
        self.task, self.model = task, task.model
        x, sizes = item_rows(task.model.program, task.graphs)
        self._order = np.random.default_rng(task.seed).permutation(len(sizes))
        self._rows = sizes[self._order].cumsum()
        if task.model.program.task == "graph" and x is not task.graphs.x:
            # An item is a subgraph, of which only the centre has a row here.
            first = task.items.batch(self._order[:LEAST_ITEMS])
            self._rows *= first.links.size // first.count
        self._x, self._sizes = x, sizes
        self.indices = self._within(MOST_ROWS)
        self.training_indices = self._within(MOST_TRAINING_ROWS)

    @cached_property
    def columns(self) -> Columns:
        chosen = np.isin(np.arange(len(self._sizes)), self.indices)
        return Columns.summarize(self._x, self._sizes, chosen[None])

    @cached_property
    def batch(self) -> Batch:
        return self.task.items.batch(self.indices)

    def _within(self, rows: int) -> np.ndarray:
        """Random items that own about this many rows."""
        count = max(int(self._rows.searchsorted(rows)), LEAST_ITEMS)
        return np.sort(self._order[: min(count, MOST_ITEMS[self.model.program.task])])

    @torch.no_grad()
    def run(self, prompt: InputPrompt) -> Output:
        return prompt.forward(self.model, self.batch)
