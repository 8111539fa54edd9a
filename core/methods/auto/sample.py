"""The part of the target on which repairs are worked out and judged, and the outcome of each."""

from dataclasses import dataclass, field

import numpy as np
import torch

from core.engine import Batch, Output
from core.methods.task import Task
from core.profiles import item_rows
from core.prompts import InputPrompt
from ugprompt.columns import Columns
from ugprompt.report import Candidate

MOST_ITEMS = {"graph": 1024, "node": 8192}
MOST_ROWS = 65_536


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
        self.indices = self.within(MOST_ROWS)
        chosen = np.isin(np.arange(len(sizes)), self.indices)
        self.columns = Columns.summarize(x, sizes, chosen[None])
        self._batch: Batch | None = None

    def within(self, rows: int) -> np.ndarray:
        """Random items that own about this many rows."""
        count = min(int(self._rows.searchsorted(rows)) + 1, MOST_ITEMS[self.model.program.task])
        return np.sort(self._order[:count])

    @torch.no_grad()
    def run(self, prompt: InputPrompt) -> Output:
        self._batch = self._batch or self.task.items.batch(self.indices)
        return prompt.forward(self.model, self._batch)
