"""Time from cancelling a running job to the first step of the job queued behind it.

python -m benchmarks.cancel
"""

import statistics
import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.jobs import job_when, post_job, stepping
from tests.support.servers import Service

REPEATS = 20
ENDLESS_EPOCHS = 10_000


def main() -> None:
    times = []
    with TemporaryDirectory() as folder, Service(Path(folder)) as service, service.client() as api:
        ids = [post_job(api, ENDLESS_EPOCHS).json()["id"] for _ in range(REPEATS + 1)]
        job_when(api, ids[0], stepping)
        for running, following in pairwise(ids):
            start = time.perf_counter()
            api.post(f"/jobs/{running}/cancel").raise_for_status()
            job_when(api, following, stepping, interval=0.01)
            times.append(time.perf_counter() - start)
        api.post(f"/jobs/{ids[-1]}/cancel").raise_for_status()
    print(f"median {statistics.median(times):.2f} s, worst {max(times):.2f} s of {REPEATS}")


if __name__ == "__main__":
    main()
