"""What `Client.predict` adds to a binary request that is written by hand with httpx.

    python -m benchmarks.client_overhead

Both sides start from the same input, either arrays or PyG graphs, and end with the scores.
"""

import io
import time
from collections.abc import Callable
from typing import Any

import httpx
import numpy as np
from torch_geometric.data import Batch, Data

from benchmarks.serving import harness
from benchmarks.serving.model import make_graphs
from ugprompt import Client
from ugprompt.client import NPZ
from ugprompt.npz import to_bytes

ROUNDS = {1: 500, 32: 200, 1000: 25}  # by graphs a request


def collate(graphs: list[Data]) -> dict[str, np.ndarray]:
    batch = Batch.from_data_list(graphs)
    return {name: batch[name].numpy() for name in ("x", "edge_index", "ptr")}


def median_milliseconds(ways: list[Callable[[], Any]], rounds: int) -> np.ndarray:
    """The ways take turns, so that a busy moment slows them all."""
    seconds = np.empty((rounds, len(ways)))
    for turn, place in np.ndindex(seconds.shape):
        start = time.perf_counter()
        ways[place]()
        seconds[turn, place] = time.perf_counter() - start
    return 1000 * np.median(seconds, axis=0)


def compare(http: httpx.Client, client: Client, prompt: str, count: int) -> None:
    graphs = make_graphs(count)
    arrays = collate(graphs)
    body = to_bytes(arrays)

    def post(body: bytes) -> np.ndarray:
        headers = {"Content-Type": NPZ, "Accept": NPZ}
        answer = http.post("/predict", params={"prompt": prompt}, content=body, headers=headers)
        return np.load(io.BytesIO(answer.raise_for_status().content))["scores"]

    np.testing.assert_allclose(client.predict(graphs, prompt=prompt).scores, post(body), atol=1e-6)
    ways: list[Callable[[], Any]] = [
        lambda: post(body),
        lambda: post(to_bytes(arrays)),
        lambda: client.predict(arrays, prompt=prompt),
        lambda: post(to_bytes(collate(graphs))),
        lambda: client.predict(graphs, prompt=prompt),
    ]
    ready, *pairs = median_milliseconds(ways, ROUNDS[count])
    print(f"{count} graphs: {ready:.2f} ms for a body that is ready")
    for start, (raw, ours) in zip(("arrays", "PyG"), np.reshape(pairs, (2, 2)), strict=True):
        print(
            f"  from {start:6}  by hand {raw:6.2f} ms  client {ours:6.2f} ms  {ours / raw - 1:+.0%}"
        )


def main() -> None:
    with harness.running() as service, service.client() as http:
        (prompt,) = harness.add_prompts(service, 1)
        for count in ROUNDS:
            compare(http, Client(service.url, harness.KEY), prompt, count)


if __name__ == "__main__":
    main()
