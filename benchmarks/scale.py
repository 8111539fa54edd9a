"""Adapts and predicts on large inputs through HTTP, and watches the service's memory.

    python -m benchmarks.scale graphs FILE.npz --copies 1 10    # a graph classifier
    python -m benchmarks.scale nodes FILE.npz                   # a node classifier
    python -m benchmarks.scale nodes --generate 1000000         # 20 edges a node, sparse features

The model is an untrained GCN, which costs what a trained one does. Each input gets a new service.
"""

import argparse
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import torch
from safetensors.torch import save_file
from scipy.sparse import csr_array

from benchmarks.models import Classifier
from benchmarks.serving.harness import KEY, running
from core.graphs import Graphs, read_npz, write_npz
from ugprompt import Client

GB = 1e9


def generated_graph(nodes: int) -> Graphs:
    random, width, each = np.random.default_rng(0), 10_000, 20
    columns = np.sort(random.integers(width, size=(nodes, each), dtype=np.int32)).ravel()
    starts = np.arange(0, nodes * each + 1, each, dtype=np.int32)
    x = csr_array((np.ones(len(columns), np.float32), columns, starts), shape=(nodes, width))
    edges = random.integers(nodes, size=(2, 10 * nodes))
    return Graphs(x, np.hstack([edges, edges[::-1]]), np.array([0, nodes]))


def packed_bytes(graphs: Graphs) -> int:
    x = graphs.x
    parts = [x] if isinstance(x, np.ndarray) else [x.data, x.indices, x.indptr]
    return sum(part.nbytes for part in [*parts, graphs.edge_index, graphs.ptr])


@contextmanager
def watching_memory() -> Iterator[dict[str, int]]:
    """The peak resident size of the trainer, and of the largest other process of the service."""
    peaks, done = {"trainer": 0, "api": 0}, threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    role = "trainer" if child.nice() > psutil.Process().nice() else "api"
                    peaks[role] = max(peaks[role], child.memory_info().rss)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peaks
    finally:
        done.set()
        thread.join()


def measure(graphs: Graphs, pool: str, width: int, epochs: int) -> None:
    torch.manual_seed(0)
    architecture = {"conv": "gcn", "norm": "none", "activation": "relu", "pool": pool}
    print(
        f"{graphs.count:,} graphs, {graphs.x.shape[0]:,} nodes, "
        f"{graphs.edge_index.shape[1]:,} edges, {packed_bytes(graphs) / GB:.2f} GB packed"
    )
    with TemporaryDirectory() as folder, running() as service, watching_memory() as peaks:
        checkpoint, data = Path(folder, "model.safetensors"), Path(folder, "graphs.npz")
        save_file(Classifier("gcn", graphs.x.shape[1], width).state_dict(), checkpoint)
        write_npz(graphs, data)
        client = Client(service.url, KEY)

        @contextmanager
        def timed(name: str) -> Iterator[None]:
            start = time.perf_counter()
            yield
            memory = ", ".join(f"{role} {peak / GB:.2f} GB" for role, peak in peaks.items())
            print(f"  {name:28}{time.perf_counter() - start:8.3f} s   peak: {memory}", flush=True)

        model = client.add_checkpoint(checkpoint, architecture=architecture)
        with timed("upload"):
            dataset = client.add_dataset(data)
        with timed("auto"):
            client.adapt(model, dataset, progress=False)
        with timed(f"ugprompt, {epochs} epochs"):
            settings = {"method": "ugprompt", "hyperparameters": {"epochs": epochs}}
            job = client.adapt(model, dataset, progress=False, **settings)
        with timed("batch scoring"):
            client.score(dataset, Path(folder, "scores.parquet"), prompt=job, progress=False)
        if pool == "none":
            for name in ("predict a node, first", "predict a node, again"):
                with timed(name):
                    client.predict(dataset, prompt=job, nodes=[7])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["graphs", "nodes"])
    parser.add_argument("file", type=Path, nargs="?")
    parser.add_argument("--generate", type=int, default=100_000, metavar="NODES")
    parser.add_argument("--copies", type=int, nargs="+", default=[1])
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=2)
    args = parser.parse_args()
    graphs = read_npz(args.file) if args.file else generated_graph(args.generate)
    for copies in args.copies:
        pool = "mean" if args.task == "graphs" else "none"
        measure(Graphs.concat([graphs] * copies), pool, args.width, args.epochs)


if __name__ == "__main__":
    main()
