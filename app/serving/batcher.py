"""Scores the small requests that have queued up, in one pass a model. It never waits for more."""

import asyncio

import numpy as np

from core.engine import FrozenModel
from core.graphs import Graphs
from core.prompts import Adapter
from core.scoring import score_together

# Past this a batch gains nothing, and its first request waits for its last.
MAX_BATCH = 64
Waiting = tuple[tuple[Adapter | None, Graphs], asyncio.Future[np.ndarray]]


class Batcher:
    """It runs on the event loop: a hop to a thread costs more than a small graph."""

    def __init__(self) -> None:
        self._queues: dict[FrozenModel, list[Waiting]] = {}

    def score(
        self, model: FrozenModel, adapter: Adapter | None, graphs: Graphs
    ) -> asyncio.Future[np.ndarray]:
        loop = asyncio.get_running_loop()
        if not self._queues:
            # This comes after every request that the loop has already read.
            loop.call_soon(self._run)
        future = loop.create_future()
        self._queues.setdefault(model, []).append(((adapter, graphs), future))
        return future

    def _run(self) -> None:
        queues, self._queues = self._queues, {}
        for model, queue in queues.items():
            wanted = [waiting for waiting in queue if not waiting[1].cancelled()]
            for start in range(0, len(wanted), MAX_BATCH):
                _answer(model, wanted[start : start + MAX_BATCH])


def _answer(model: FrozenModel, batch: list[Waiting]) -> None:
    try:
        results = score_together(model, [request for request, _ in batch])
    except Exception as error:
        if len(batch) == 1:
            batch[0][1].set_exception(error)
        else:  # only the request at fault may fail
            _answer(model, batch[: len(batch) // 2])
            _answer(model, batch[len(batch) // 2 :])
    else:
        for (_, future), scores in zip(batch, results, strict=True):
            future.set_result(scores)
