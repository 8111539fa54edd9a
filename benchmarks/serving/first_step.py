"""From the start of POST /jobs until GET /jobs/{id} shows a training step, on a warm worker.

    python -m benchmarks.serving.first_step [--modes embedded celery]

The Celery mode starts Postgres and Redis, which must be installed.
"""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.serving import harness
from tests.support.backends import Postgres, Redis
from tests.support.jobs import ended, job_when, stepping
from tests.support.servers import Service, Worker

TARGET_MILLISECONDS = 200
POLL_SECONDS = 0.005


@contextmanager
def with_celery() -> Iterator[Service]:
    with Postgres() as postgres, Redis() as redis, TemporaryDirectory() as folder:
        urls = {"database_url": postgres.new_database(), "broker_url": redis.new_database()}
        urls["storage_url"] = Path(folder, "blobs").as_uri()
        with harness.running(**urls) as service, Worker(Path(folder), **harness.DEFAULTS, **urls):
            yield service


def milliseconds(service: Service, jobs: int) -> list[float]:
    form, times = harness.job_form(graphs=300, epochs=20), []
    with service.client() as client:
        for _ in range(jobs + 1):
            start = time.perf_counter()
            job = client.post("/jobs", **form).raise_for_status().json()
            while not stepping(job):
                if ended(job):
                    raise SystemExit(job["error"])
                time.sleep(POLL_SECONDS)
                job = client.get(f"/jobs/{job['id']}").json()
            times.append(1000 * (time.perf_counter() - start))
            job_when(client, job["id"], ended)
    return times[1:]  # the first job warms the worker


def main() -> None:
    modes = {"embedded": harness.running, "celery": with_celery}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modes", nargs="+", choices=modes, default=list(modes))
    parser.add_argument("--jobs", type=int, default=9)
    args = parser.parse_args()
    for mode in args.modes:
        with modes[mode]() as service:
            times = milliseconds(service, args.jobs)
        share = f"{median(times) / TARGET_MILLISECONDS:.0%} of {TARGET_MILLISECONDS} ms"
        print(f"{mode}: median {median(times):.0f} ms ({share}), slowest {max(times):.0f} ms")


if __name__ == "__main__":
    main()
