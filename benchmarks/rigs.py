"""The two deployments that `benchmarks.faults` runs, and the faults of each."""

import json
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from sqlalchemy import func, select

from core.store.store import Store
from core.store.tables import Job
from tests.support.backends import Postgres, Redis, SeaweedFS
from tests.support.jobs import predict
from tests.support.processes import is_gone, wait_until
from tests.support.servers import Command, Service, Worker

LEASE_SECONDS = 2
OUTAGE_SECONDS = 1.5 * LEASE_SECONDS
# So short a lease also expires by itself on a busy machine, which must not use up the attempts.
SETTINGS = {"lease_seconds": LEASE_SECONDS, "max_attempts": 20}
Fault = Callable[[], None]


class Rig:
    apis: list[Service]
    workers: list[Command]
    store: Store
    served_prompt: str

    def faults(self) -> list[Fault]:
        raise NotImplementedError

    def kill_a_trainer(self) -> None:
        self._busy_worker().trainer().kill()

    def freeze_a_worker(self) -> None:
        trainer = self._busy_worker().trainer()
        frozen, lost = [trainer, trainer.parent()], self._lost_attempts()
        for process in frozen:
            process.suspend()
        # It may have been caught between jobs, or holding a lock, and then no lease expires.
        with suppress(TimeoutError):
            wait_until(lambda: self._lost_attempts() > lost, seconds=4 * LEASE_SECONDS)
        for process in frozen:
            process.resume()

    def _lost_attempts(self) -> int:
        with self.store.database.read() as session:
            return session.scalar(select(func.sum(Job.lost_attempts)))

    def _busy_worker(self) -> Command:
        """One that is in a job, or failing that, any."""

        def busy(worker: Command) -> bool:
            lines = worker.log.read_text().splitlines()
            marks = (line for line in lines if '"Job started"' in line or '"Job left"' in line)
            return json.loads(["{}", *marks][-1]).get("message") == "Job started"

        with suppress(TimeoutError):
            return wait_until(lambda: next(filter(busy, self.workers), None), 10, interval=0.01)
        return self.workers[0]

    def _crash_and_restart(self, command: Command) -> None:
        """Only the top process is killed. Its children must follow by themselves."""
        family = command.family()
        command.popen.kill()
        command.popen.wait()
        wait_until(lambda: all(map(is_gone, family)), seconds=60)
        command.start().wait()


class ClusterRig(Rig):
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        s3, self.postgres, self.redis = map(stack.enter_context, (SeaweedFS(), Postgres(), Redis()))
        shared = SETTINGS | {
            "variables": s3.variables,
            "storage_url": s3.new_storage(),
            "database_url": self.postgres.new_database(),
            "broker_url": self.redis.new_database(),
        }
        # Separate folders, so that nothing is shared but the three servers.
        self.workers = [Worker(folder / f"worker{n}", **shared) for n in range(2)]
        self.apis = [Service(folder / f"api{n}", **shared) for n in range(2)]
        for command in (*self.workers, *self.apis):
            stack.enter_context(command)
        self.store = Store(self.apis[0].settings.model_copy(update={"storage_url": None}))

    def faults(self) -> list[Fault]:
        return [
            self.freeze_a_worker,
            self.kill_a_trainer,
            self.flush_redis,
            self.freeze_redis,
            self.kill_a_worker,
            self.restart_redis,
            self.restart_postgres,
            self.kill_an_api,
        ]

    def kill_a_worker(self) -> None:
        self._crash_and_restart(self._busy_worker())

    def kill_an_api(self) -> None:
        self.apis.reverse()
        self._crash_and_restart(self.apis[0])

    def flush_redis(self) -> None:
        for _ in range(10):
            self.redis.client.flushall()
            time.sleep(0.1)

    def freeze_redis(self) -> None:
        self._outage(lambda: self.redis.signal_all(signal.SIGSTOP))
        self.redis.signal_all(signal.SIGCONT)

    def restart_redis(self) -> None:
        self._outage(self.redis.kill)
        self.redis.start().wait()

    def restart_postgres(self) -> None:
        self._outage(self.postgres.kill)
        self.postgres.start().wait()

    def _outage(self, begin: Fault) -> None:
        """A prompt that is loaded must be served throughout."""
        with self.apis[0].client() as client:
            predict(client, prompt=self.served_prompt).raise_for_status()
            begin()
            for _ in range(10):
                time.sleep(OUTAGE_SECONDS / 10)
                predict(client, prompt=self.served_prompt).raise_for_status()


class EmbeddedRig(Rig):
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.disk = folder / "disk"
        self.disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", self.disk], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", self.disk], check=True)
        self.service = stack.enter_context(
            Service(folder, workers=2, data_dir=self.disk / "data", **SETTINGS)
        )
        self.apis, self.workers, self.store = [self.service], [self.service], self.service.store()

    def faults(self) -> list[Fault]:
        return [
            self.freeze_a_worker,
            self.kill_a_trainer,
            self.fill_the_disk,
            self.kill_the_worker,
            self.kill_the_api_processes,
            self.kill_the_service,
        ]

    def kill_the_worker(self) -> None:
        trainer = self._busy_worker().trainer()
        trainer.parent().kill()
        wait_until(lambda: is_gone(trainer), seconds=60)

    def kill_the_api_processes(self) -> None:
        worker = self.service.trainer().parent()
        for process in set(psutil.Process(self.service.popen.pid).children()) - {worker}:
            process.kill()

    def kill_the_service(self) -> None:
        self._crash_and_restart(self._busy_worker())

    def fill_the_disk(self) -> None:
        self._busy_worker()
        until = time.monotonic() + OUTAGE_SECONDS
        with (self.disk / "filler").open("wb", buffering=0) as filler:
            while time.monotonic() < until:  # also takes any room that the service frees
                try:
                    filler.write(bytes(2**20))
                except OSError:
                    time.sleep(0.01)
        (self.disk / "filler").unlink()
