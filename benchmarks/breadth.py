"""Times every model, method and file format through HTTP, the client and the command line.

    python -m benchmarks.breadth [--only models methods formats] [--graphs 100 10000] [--match gat]

Each time is of one call as a user makes it, from files on disk to the answer, on a warm service.
The graphs are generated, with about 30 nodes each. Models are recorded, and adapted by `auto`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import torch

from benchmarks.models import CLASSES, MODELS, generate
from benchmarks.serving import harness
from core.graphs import from_arrays, write_npz
from core.methods import METHODS
from tests.support.graph_files import WRITERS, rings
from ugprompt import Client, export
from ugprompt.client import NPZ
from ugprompt.npz import pack

FEATURES, WIDTH, EPOCHS = 16, 64, 5
POLL_SECONDS = 0.02
#: A name, the operation that each interface has for it, and its arguments.
Case = tuple[str, str, tuple[Any, ...]]


class Http:
    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    def adapt(self, model: str, graphs: Path, config: dict[str, Any]) -> None:
        job = self._send("/jobs", graphs, model=model, config=json.dumps(config))
        while job["status"] in ("queued", "running"):
            time.sleep(POLL_SECONDS)
            job = self._http.get(f"/jobs/{job['id']}").json()
        if job["status"] != "succeeded":
            raise SystemExit(job["error"])

    def predict(self, model: str, graphs: Path) -> None:
        if graphs.suffix != ".npz":
            body = {"model": model, "dataset": self._send("/datasets", graphs)["id"]}
            self._http.post("/predict", json=body, headers={"Accept": NPZ}).raise_for_status()
            return
        request: Any = {"params": {"model": model}, "headers": {"Content-Type": NPZ, "Accept": NPZ}}
        self._http.post("/predict", content=graphs.read_bytes(), **request).raise_for_status()

    def _send(self, path: str, graphs: Path, **fields: str) -> Any:
        with graphs.open("rb") as file:
            answer = self._http.post(path, files={"graphs": file}, data=fields, timeout=None)
        return answer.raise_for_status().json()


class Python:
    def __init__(self, client: Client) -> None:
        self._client = client

    def adapt(self, model: str, graphs: Path, config: dict[str, Any]) -> None:
        self._client.adapt(model, graphs, progress=False, **config)

    def predict(self, model: str, graphs: Path) -> None:
        self._client.predict(graphs, model=model)


class CommandLine:
    def __init__(self, url: str) -> None:
        self._variables = os.environ | {"UGPROMPT_URL": url, "UGPROMPT_API_KEY": harness.KEY}

    def adapt(self, model: str, graphs: Path, config: dict[str, Any]) -> None:
        self._run(
            "adapt", model, graphs, *(f"--set={k}={json.dumps(v)}" for k, v in config.items())
        )

    def predict(self, model: str, graphs: Path) -> None:
        self._run("predict", graphs, "--model", model)

    def _run(self, *arguments: str | Path) -> None:
        command = [Path(sys.executable).with_name("ugprompt"), *arguments]
        done = subprocess.run(command, env=self._variables, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)


def cases(client: Client, folder: Path, count: int, only: list[str]) -> Iterator[Case]:
    torch.manual_seed(count)
    graphs, file = generate(count, 30, FEATURES), folder / "generated.npz"
    write_npz(replace(from_arrays(pack(graphs)), y=np.arange(count) % CLASSES), file)

    def stored(name: str, features: int = FEATURES) -> str:
        module, examples = MODELS[name](features, WIDTH), generate(8, 30, features)
        path = export(module, examples, folder / "model.safetensors", undirected=False)
        return client.add_checkpoint(path).id

    for name in MODELS if "models" in only else []:
        if "of nodes" not in name:
            yield name, "adapt", (model := stored(name), file, {})
            yield name, "predict", (model, file)
    for name, method in METHODS.items() if "methods" in only else []:
        if name != "link_prediction":
            epochs = {"epochs": EPOCHS} if "epochs" in method.settings.model_fields else {}
            yield name, "adapt", (stored("gcn"), file, {"method": name, "hyperparameters": epochs})
    for name, write in WRITERS.items() if "formats" in only else []:
        write(written := rings(count), folder / name)
        yield name, "predict", (stored("gcn", written.x.shape[1]), folder / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["models", "methods", "formats"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--graphs", type=int, nargs="+", default=[100, 10_000])
    parser.add_argument("--match", default="")
    args = parser.parse_args()
    print(f"{'':27}{'graphs':>7}{'HTTP':>8}{'client':>8}{'command':>8}")
    with harness.running() as service, service.client() as http, TemporaryDirectory() as folder:
        client = Client(service.url, harness.KEY)
        interfaces = Http(http), Python(client), CommandLine(service.url)
        for count in args.graphs:
            for name, operation, arguments in cases(client, Path(folder), count, args.only):
                if args.match not in name:
                    continue
                print(f"{name:18}{operation:9}{count:7}", end="")
                for interface in interfaces:
                    start = time.perf_counter()
                    getattr(interface, operation)(*arguments)
                    print(f"{time.perf_counter() - start:8.2f}", end="")
                print(flush=True)


if __name__ == "__main__":
    main()
