"""LitServe with an HTTP process a core, batches and its ZeroMQ queue, and without logs.

One worker that waits for no batch to fill was as quick as any other setting, on two cores.
"""

import os
import sys
from typing import Any

import litserve

from benchmarks.serving.model import Scorer


class Peer(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self._scorer = Scorer()

    def decode_request(self, request: dict[str, Any]) -> dict[str, Any]:
        return request["graphs"][0]

    def predict(self, graphs: list[dict[str, Any]]) -> list[list[float]]:
        return self._scorer.many(graphs)

    def encode_response(self, scores: list[float]) -> dict[str, list[list[float]]]:
        return {"scores": [scores]}


if __name__ == "__main__":
    server = litserve.LitServer(
        Peer(max_batch_size=16, batch_timeout=0),
        accelerator="cpu",
        fast_queue=True,
    )
    server.run(
        "127.0.0.1",
        int(sys.argv[1]),
        num_api_servers=os.cpu_count(),
        log_level="warning",
        generate_client_file=False,
    )
