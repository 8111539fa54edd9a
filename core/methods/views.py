"""The weak and the strong view of an item that consistency training compares."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Literal

import torch
from torch import Tensor

from core.engine import Batch, Features, FrozenModel, GraphItems, masked, without_edges
from core.methods.task import Task

Augmentation = Literal["features", "edges"]
# Blocks of up to this many entries of x in all are cut and normalized once, and kept.
KEPT_ENTRIES = 2**24


def view(
    model: FrozenModel,
    batch: Batch,
    augmentation: Augmentation,
    rate: float,
    random: torch.Generator | None = None,
) -> tuple[Batch, Features]:
    x = model.features(batch)
    if augmentation == "edges":
        return without_edges(batch, rate, random), x
    return batch, masked(x, rate, random)


class WeakViews:
    """What the unprompted model makes of a weak view of every item, drawn anew for each epoch.

    It does not depend on the prompt. So it is computed in large blocks, and on a CPU by a second
    thread, while the epoch before it trains.
    """

    def __init__(self, task: Task, augmentation: Augmentation, rate: float, epochs: int) -> None:
        self._task, self._augmentation, self._rate, self._epochs = task, augmentation, rate, epochs
        self._blocks: list[Batch] | None = None
        self._thread: ThreadPoolExecutor | None = None
        self._next: Future[list[Tensor]] | None = None
        self._values: list[Tensor] = []

    @contextmanager
    def running_ahead(self) -> Iterator[None]:
        with ThreadPoolExecutor(1) as thread:
            if self._task.items.device.type == "cpu" and torch.get_num_threads() == 1:
                self._thread = thread
            yield

    def draw(self, epoch: int) -> None:
        values = self._next.result() if self._next else self._compute(epoch)
        ahead = epoch + 1 < self._epochs
        self._next = (
            self._thread.submit(self._compute, epoch + 1) if self._thread and ahead else None
        )
        # In place, since a CUDA graph reads from fixed addresses.
        self._values = self._values or values
        for kept, value in zip(self._values, values, strict=True):
            kept.copy_(value)

    def __getitem__(self, positions: Tensor) -> list[Tensor]:
        """The embedding z_a, the confidence and the pseudo-label of these items (Eq. 2)."""
        return [value.index_select(0, positions) for value in self._values]

    @torch.no_grad()
    def _compute(self, epoch: int) -> list[Tensor]:
        model, items, (nodes, width) = self._task.model, self._task.items, self._task.graphs.x.shape
        random = torch.Generator(model.device).manual_seed(hash((self._task.seed, epoch)))
        if self._blocks is None and isinstance(items, GraphItems) and nodes * width <= KEPT_ENTRIES:
            self._blocks = list(items.blocks())
        outputs = [
            model.run(*view(model, block, self._augmentation, self._rate, random))[1:]
            for block in self._blocks or items.blocks()
        ]
        embedding, logits = map(torch.cat, zip(*outputs, strict=True))
        return [embedding, *logits.softmax(1).max(1)]
