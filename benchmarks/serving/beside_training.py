"""The p99 latency of POST /predict at a fixed rate, while a job trains and while none does.

    python -m benchmarks.serving.beside_training [--rate 200]

Latency counts from when a request was due, so a stall also counts against those behind it.
"""

import argparse
import gc
import time
from contextlib import closing
from http.client import HTTPConnection

import numpy as np

from benchmarks.serving import harness
from tests.support.jobs import job_when, stepping


def latencies(url: str, body: str, rate: int, seconds: float) -> list[float]:
    found, start = [], time.perf_counter()
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        for number in range(int(rate * seconds)):
            due = start + number / rate
            time.sleep(max(due - time.perf_counter(), 0))
            connection.request("POST", "/predict", body, harness.HEADERS)
            answer = connection.getresponse()
            if (content := answer.read()) and answer.status != 200:
                raise SystemExit(content)
            found.append(1000 * (time.perf_counter() - due))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=200, help="requests a second")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=5)
    args = parser.parse_args()
    idle, busy, form = [], [], harness.job_form(graphs=1000, epochs=10_000)
    with harness.running() as service, service.client() as client:
        (body,) = harness.request_bodies(harness.add_prompts(service, 1))
        harness.requests_per_second(service.url, [body], connections=16, seconds=1)
        gc.disable()  # a pause of this process is not the service's
        for _ in range(args.rounds):
            idle += latencies(service.url, body, args.rate, args.seconds)
            job = client.post("/jobs", **form).raise_for_status().json()["id"]
            job_when(client, job, stepping)
            busy += latencies(service.url, body, args.rate, args.seconds)
            if client.post(f"/jobs/{job}/cancel").json()["status"] != "cancelled":
                raise SystemExit("The job ended before the measurement did.")
            time.sleep(1)
    calm, loaded = np.percentile([idle, busy], 99, axis=1)
    print(f"p99 {loaded:.2f} ms beside a job, {calm:.2f} ms idle, {loaded / calm:.1f}x")


if __name__ == "__main__":
    main()
