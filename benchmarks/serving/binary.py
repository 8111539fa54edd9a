"""One binary POST /predict of many graphs, beside PyG's loader and forward pass in this process.

    python -m benchmarks.serving.binary [--graphs 1000]

PyG gets its best batch size and thread count.
"""

import argparse
import io
import os
from collections.abc import Callable
from functools import partial
from statistics import median
from timeit import repeat

import numpy as np
import torch
from torch_geometric.loader import DataLoader

from benchmarks.serving import harness
from benchmarks.serving.model import Classifier, make_graphs, make_tokens
from ugprompt.npz import pack, to_bytes

BATCH_SIZES = (32, 128, 1024)
HEADERS = {"Content-Type": "application/x-npz", "Accept": "application/x-npz"}


def milliseconds(work: Callable[[], object], times: int) -> float:
    return 1000 * median(repeat(work, number=1, repeat=times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=1000)
    args = parser.parse_args()
    graphs, model, tokens = make_graphs(args.graphs), Classifier(), make_tokens()
    body = to_bytes(pack(graphs))

    def with_pyg(batch_size: int) -> torch.Tensor:
        batches = DataLoader(graphs, batch_size)
        return torch.cat(
            [model(tokens, batch.x, batch.edge_index, batch.batch) for batch in batches]
        )

    with harness.running() as service, service.client() as client:
        query = {"prompt": harness.add_prompts(service, 1)[0]}

        def with_service() -> np.ndarray:
            answer = client.post("/predict", params=query, content=body, headers=HEADERS)
            return np.load(io.BytesIO(answer.raise_for_status().content))["scores"]

        np.testing.assert_allclose(with_service(), with_pyg(BATCH_SIZES[0]), atol=1e-4)
        ours = milliseconds(with_service, 41)
    times = []
    for threads in {1, os.cpu_count() or 1}:
        torch.set_num_threads(threads)
        times += [milliseconds(partial(with_pyg, size), 7) for size in BATCH_SIZES]
    theirs = min(times)
    print(
        f"{args.graphs} graphs: {ours:.1f} ms against PyG's {theirs:.1f} ms, {theirs / ours:.1f}x"
    )


if __name__ == "__main__":
    main()
