"""Mixed jobs and predictions at a fixed rate. Exits with 1 on any error, or if memory grows.

python -m benchmarks.soak [--minutes 10] [--rate 20]
"""

import argparse
import itertools
import random
import statistics
import sys
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil

from tests.support.jobs import ended, job_when, post_job, predict, run_job, uploads
from tests.support.servers import Service

JOB_SECONDS = 3
KEPT_JOBS = 10
MAX_GROWTH = 0.03  # of each process, from the second quarter of the run to the last


def paced(seconds: float, interval: float):
    start = time.monotonic()
    for tick in itertools.count():
        if time.monotonic() - start >= seconds:
            return
        time.sleep(max(0, start + tick * interval - time.monotonic()))
        yield tick


def finished(client: httpx.Client, answer: httpx.Response) -> dict:
    return job_when(client, answer.raise_for_status().json()["id"], ended)


def keep_adapting(service: Service, seconds: float, kept: deque) -> Counter:
    """Adapts, scores and cancels, promotes each new prompt, and deletes the old ones."""
    outcomes = Counter()
    with service.client() as client:
        for tick in paced(seconds, JOB_SECONDS):
            if tick % 5 == 3:
                body = {"deployment": "live", "dataset": kept[-1]["dataset"], "format": "csv"}
                outcomes[finished(client, client.post("/jobs/scoring", json=body))["status"]] += 1
            elif tick % 5 == 4:
                endless = post_job(client, 10_000, tick).raise_for_status().json()["id"]
                time.sleep(0.3)
                outcomes[finished(client, client.post(f"/jobs/{endless}/cancel"))["status"]] += 1
            else:
                auto = {"method": "auto", "hyperparameters": {}} if tick % 2 else {}
                kept.append(job := run_job(client, epochs=20, seed=tick, **auto))
                outcomes[job["status"]] += 1
                client.put("/deployments/live", json={"prompt": job["prompt"]}).raise_for_status()
            if len(kept) > KEPT_JOBS:
                old = kept.popleft()
                for path in (f"jobs/{old['id']}", f"prompts/{old['prompt']}"):
                    client.delete(path).raise_for_status()
    return outcomes


def keep_predicting(service: Service, seconds: float, rate: float, kept: deque) -> Counter:
    statuses, binary = Counter(), {"Content-Type": "application/x-npz"}
    with service.client() as client:
        for tick in paced(seconds, 1 / rate):
            prompt = random.choice(list(kept)[-KEPT_JOBS // 2 :])["prompt"]
            if tick % 10 == 0:
                _, graphs = uploads(0)[1]["graphs"]
                answer = client.post(f"/predict?prompt={prompt}", content=graphs, headers=binary)
            else:
                answer = predict(
                    client, **{"prompt": prompt} if tick % 2 else {"deployment": "live"}
                )
            statuses[answer.status_code] += 1
    return statuses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=float, default=20, help="predictions a second")
    args = parser.parse_args()
    seconds = args.minutes * 60
    with TemporaryDirectory() as folder, Service(Path(folder), orphan_seconds=60) as service:
        with service.client() as client:
            kept = deque([run_job(client)])
            client.put("/deployments/live", json={"prompt": kept[0]["prompt"]}).raise_for_status()
        trainer = service.trainer()
        (api,) = set(psutil.Process(service.popen.pid).children()) - {trainer.parent()}
        watched = {"API": api, "worker": trainer.parent(), "trainer": trainer}
        with ThreadPoolExecutor(2) as pool:
            jobs = pool.submit(keep_adapting, service, seconds, kept)
            predictions = pool.submit(keep_predicting, service, seconds, args.rate, kept)
            # A process that is replaced on the way raises here.
            memory = [[p.memory_info().rss for p in watched.values()] for _ in paced(seconds, 1)]
        complaints = [
            line for line in service.log.read_text().splitlines() if '"level": "INFO"' not in line
        ]
    print(f"jobs {dict(jobs.result())}\npredictions by status {dict(predictions.result())}")
    print(f"warnings and errors logged: {len(complaints)}", *complaints[:5], sep="\n")
    failed = bool(complaints or jobs.result()["failed"] or set(predictions.result()) != {200})
    for name, samples in zip(watched, zip(*memory, strict=True), strict=True):
        size = len(samples) // 4
        quarters = [statistics.median(samples[n * size : (n + 1) * size]) for n in range(4)]
        print(f"{name:8} MiB by quarter:", *(f"{each / 2**20:7.1f}" for each in quarters))
        failed |= quarters[3] > quarters[1] * (1 + MAX_GROWTH)
    sys.exit(failed)


if __name__ == "__main__":
    main()
