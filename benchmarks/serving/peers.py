"""POST /predict beside plain FastAPI and PyG, or beside BentoML and LitServe. Needs wrk.

    python -m benchmarks.serving.peers
    python -m benchmarks.serving.peers --beside bentoml litserve --python PEERS/bin/python

PEERS is a virtual environment of its own, with this one's torch and torch-geometric, bentoml and
litserve. A request is one graph of 33 nodes as JSON. Every server must give the same scores.
"""

import argparse
import os
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np

from benchmarks.serving import harness
from tests.support.processes import HOST, Process, free_port

CONNECTIONS = (1, 32)
WARM_UP_SECONDS = 2
RUNS = 4  # the best counts: in some runs, one process of a server takes all the connections
ROOT = Path(__file__).parents[2]
ARGUMENTS = {
    "plain": "uvicorn benchmarks.serving.peer_plain:app --log-level warning --workers {cores} "
    "--host {host} --port {port}",
    "bentoml": "bentoml serve benchmarks.serving.peer_bentoml:Peer --host {host} --port {port}",
    "litserve": "benchmarks.serving.peer_litserve {port}",
}


class Peer(Process):
    def __init__(self, name: str, python: str, folder: Path, body: str) -> None:
        port = free_port()
        arguments = ARGUMENTS[name].format(cores=os.cpu_count(), host=HOST, port=port).split()
        variables = {"BENTOML_DO_NOT_TRACK": "True", "BENTOML_HOME": str(folder)}
        command = [python, "-m", *arguments]
        super().__init__(command, folder / "log", cwd=ROOT, env=os.environ | variables)
        self.url, self._body = f"http://{HOST}:{port}", body

    def stop(self) -> None:
        self.kill()  # on SIGTERM, LitServe leaves its workers behind

    def ready(self) -> bool:
        with suppress(httpx.TransportError):
            return harness.predict(self.url, self._body).is_success
        return False


def measure(url: str, body: str, seconds: int) -> tuple[np.ndarray, np.ndarray]:
    """The scores, and the best rate at each number of connections."""
    answer = harness.predict(url, body).raise_for_status().json()
    rates = []
    for connections in CONNECTIONS:
        harness.requests_per_second(url, [body], connections, WARM_UP_SECONDS)
        runs = [harness.requests_per_second(url, [body], connections, seconds) for _ in range(RUNS)]
        rates.append(max(runs))
    return np.array(answer["scores"] if isinstance(answer, dict) else answer), np.array(rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", nargs="+", choices=ARGUMENTS, default=["plain"])
    parser.add_argument("--python", default=sys.executable, help="for BentoML and LitServe")
    parser.add_argument("--seconds", type=int, default=3)
    args = parser.parse_args()
    with harness.running() as service:
        (body,) = harness.request_bodies(harness.add_prompts(service, 1))
        scores, ours = measure(service.url, body, args.seconds)
    for name in args.beside:
        python = sys.executable if name == "plain" else Path(args.python).absolute()
        with TemporaryDirectory() as folder, Peer(name, str(python), Path(folder), body) as peer:
            their_scores, theirs = measure(peer.url, body, args.seconds)
        np.testing.assert_allclose(their_scores, scores, atol=1e-4)
        for connections, a, b in zip(CONNECTIONS, ours, theirs, strict=True):
            print(f"{name}, {connections} connections: {a:.0f} against {b:.0f} req/s, {a / b:.1f}x")


if __name__ == "__main__":
    main()
