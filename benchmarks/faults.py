"""Runs jobs while processes are killed or frozen, and checks that each succeeds exactly once.

    python -m benchmarks.faults cluster     Postgres, Redis, SeaweedFS, two APIs and two workers
    python -m benchmarks.faults embedded    SQLite and local files, on a small disk that fills up

Everything runs on loopback, in a temporary folder. Exits with 1 if a check fails.
"""

import argparse
import os
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from sqlalchemy import func, select

from benchmarks.rigs import ClusterRig, EmbeddedRig, Rig
from core.store.store import OUTAGES
from core.store.tables import ACTIVE, Job, Prompt
from tests.support.jobs import post_job, predict, run_job
from tests.support.processes import wait_until

EPOCHS = 150  # long enough for a fault to land in mid job
PATIENCE_SECONDS = 400
PRIVATE_MOUNTS = "FAULTS_HAVE_PRIVATE_MOUNTS"


def submit(rig: Rig, seed: int) -> str:
    """As a careful client would: the same key again, at any replica, until one accepts."""

    def attempt() -> str | None:
        with suppress(httpx.TransportError), random.choice(rig.apis).client() as client:
            answer = post_job(client, EPOCHS, seed, {"Idempotency-Key": str(seed)})
            if answer.status_code not in (503, 507):
                return answer.raise_for_status().json()["id"]
        return None

    return wait_until(attempt, PATIENCE_SECONDS, interval=0.3)


def settled(rig: Rig) -> bool:
    with suppress(*OUTAGES), rig.store.database.read() as session:
        return not session.scalar(select(func.count()).where(Job.status.in_(ACTIVE)))
    return False


def run_under(rig: Rig, fault: Callable[[], None], seeds: Sequence[int]) -> list[str]:
    """Half of the jobs are sent before the fault strikes, and the rest while it lasts."""
    half = (len(seeds) + 1) // 2
    accepted = [submit(rig, seed) for seed in seeds[:half]]
    with ThreadPoolExecutor(1) as pool:
        struck = pool.submit(fault)
        for seed in seeds[half:]:
            time.sleep(0.3)
            accepted.append(submit(rig, seed))
        struck.result()
    wait_until(lambda: settled(rig), PATIENCE_SECONDS, interval=0.2)
    return accepted


def verdict(rig: Rig, accepted: list[str]) -> list[str]:
    with rig.store.database.read() as session:
        jobs = session.scalars(select(Job)).all()
        prompts = Counter(session.scalars(select(Prompt.job_id)))
    problems = [f"{job.id} {job.status}: {job.error}" for job in jobs if job.status != "succeeded"]
    if sorted(job.id for job in jobs) != sorted(accepted):
        problems.append(f"{len(accepted)} jobs were accepted, but {len(jobs)} are stored")
    if prompts != Counter(accepted):
        problems.append(f"{len(accepted)} jobs left {prompts.total()} prompts")
    for api in rig.apis:
        with api.wait().client() as client:
            answers = [predict(client, prompt=job.prompt_id) for job in jobs if job.prompt_id]
        problems += [f"A prompt does not load: {a.text}" for a in answers if a.is_error]
    redone = sum(job.attempt > 1 for job in jobs)
    if not redone:
        problems.append("No fault interrupted a job, so nothing was shown")
    print(f"{len(jobs)} jobs, {prompts.total()} prompts, {redone} jobs interrupted and redone")
    return problems


def run(rig: Rig, jobs: int, rounds: int) -> list[str]:
    with rig.apis[0].client() as client:
        first = run_job(client)
    rig.served_prompt, accepted = first["prompt"], [first["id"]]
    faults = rig.faults() * rounds
    for fault, seeds in zip(faults, np.array_split(range(1, jobs), len(faults)), strict=True):
        start = time.monotonic()
        accepted += run_under(rig, fault, seeds.tolist())
        name = fault.__name__.replace("_", " ")
        print(
            f"{name:28} {len(seeds):3} jobs done in {time.monotonic() - start:5.1f} s", flush=True
        )
    return verdict(rig, accepted)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("mode", choices=["cluster", "embedded"])
    parser.add_argument("--jobs", type=int, default=200, help="at least two for each fault")
    parser.add_argument("--rounds", type=int, default=3, help="how often each fault strikes")
    args = parser.parse_args()
    if args.mode == "embedded" and PRIVATE_MOUNTS not in os.environ:
        # In a namespace of its own, any user may mount a small disk that nobody else sees.
        again = ["unshare", "--map-root-user", "--mount", *sys.orig_argv]
        sys.exit(subprocess.call(again, env=os.environ | {PRIVATE_MOUNTS: "1"}))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="ugprompt-faults-")))
        rig = (ClusterRig if args.mode == "cluster" else EmbeddedRig)(folder, stack)
        try:
            problems = run(rig, args.jobs, args.rounds)
        except Exception:
            for log in folder.rglob("*.log"):
                print(f"The end of {log}:\n{log.read_text()[-3000:]}", file=sys.stderr)
            raise
    print("\n".join(problems) or "Every job succeeded once, with a prompt that loads.")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
