"""BentoML with a worker a core and adaptive batches, and without logs or metrics.

Batches of 8 beat those of 32, and none; an async method beat a plain one.
"""

import os
from typing import Any

import bentoml

from benchmarks.serving.model import Scorer


@bentoml.service(
    workers=os.cpu_count(), logging={"access": {"enabled": False}}, metrics={"enabled": False}
)
class Peer:
    def __init__(self) -> None:
        self._scorer = Scorer()

    @bentoml.api(batchable=True, max_batch_size=8, max_latency_ms=10_000)
    async def predict(self, graphs: list[dict[str, Any]]) -> list[list[float]]:
        return self._scorer.many(graphs)
