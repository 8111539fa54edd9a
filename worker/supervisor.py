"""Claims jobs and watches the trainer run them. Embedded and Celery workers both use it."""

import logging
import time
from collections.abc import Callable, Sequence

from core.store import logs, queue
from core.store.settings import GIB, MIB, Queue
from core.store.store import OUTAGES, Store
from core.store.tables import Job, Json
from worker.messages import CRASHED, Failure, Idle, Stop, Update
from worker.trainer import Trainer, TrainerDiedError

logger = logging.getLogger(__name__)
TICK_SECONDS = 0.1
HEARTBEAT_SECONDS = 0.25  # a heartbeat also carries progress out, and a cancellation in
STOP_SECONDS = 1.0  # a trainer that takes longer to leave its job is killed
RESTART_SECONDS = 1.0
MAX_IDLE_GROWTH_BYTES = GIB


class Supervisor:
    def __init__(self, store: Store, draining: Callable[[], bool]) -> None:
        self._store, self._settings, self._draining = store, store.settings, draining
        self._trainer = Trainer(self._settings)

    def warm_up(self) -> bool:
        """Waits until a trainer is ready, starting one if need be. False once draining."""
        while not self._draining():
            if not self._trainer.alive:
                self._replace_trainer()
            try:
                if self._trainer.is_warm(TICK_SECONDS):
                    return True
            except TrainerDiedError as error:
                logger.error("No trainer could start. %s", error)
                time.sleep(RESTART_SECONDS)
        return False

    def run_next(self, queues: Sequence[Queue]) -> bool:
        """Runs one job to its end. False if there was none to be had."""
        try:
            job = queue.claim(self._store, queues) if self.warm_up() else None
            if job:
                self._run(job)
        except OUTAGES as error:
            logger.warning("The database is away; the sweep will set things right: %s", error)
            return False
        return job is not None

    def close(self) -> None:
        self._trainer.kill()

    def _run(self, job: Job) -> None:
        self._trainer.send(job)
        context, started = logs.job_id.set(job.id), time.monotonic()
        logger.info("Job started", extra={"project": job.project_id, "attempt": job.attempt})
        try:
            if failure := self._watch(job):
                logger.warning("Job failed: %s", failure.message, extra={"code": failure.code})
                if failure.code == CRASHED:  # a CUDA error would spoil every later job too
                    self._trainer.kill()
                queue.fail(self._store, job, failure.code, failure.message)
        except TrainerDiedError as error:
            logger.warning("%s", error)
            queue.retry(self._store, job, "worker_lost", str(error))
        except SystemExit:  # how a Celery pool process meets a SIGTERM of its own
            self._trainer.kill()
            queue.release(self._store, job)
            raise
        finally:
            logger.info("Job left", extra={"seconds": round(time.monotonic() - started, 3)})
            logs.job_id.reset(context)
        # A new process is the only sure way to give a large job's memory back.
        growth = self._trainer.resident_bytes() - (self._trainer.warm_bytes or 0)
        if growth > MAX_IDLE_GROWTH_BYTES or not self._trainer.alive:
            self._replace_trainer()

    def _watch(self, job: Job) -> Failure | None:
        """Returns with the trainer idle or dead. The trainer records a success by itself."""
        started = beat_at = serving_at = time.monotonic()
        unwritten: Json = {}
        stepped = False
        while True:
            message = self._trainer.receive(TICK_SECONDS)
            if isinstance(message, Update):
                unwritten |= message.columns
            elif message:
                return message if isinstance(message, Failure) else None
            now = time.monotonic()
            if failure := self._past_a_limit(now - started):
                self._stop_trainer()
                return failure
            if now - beat_at >= HEARTBEAT_SECONDS or (unwritten and not stepped):
                beat_at, stepped = now, stepped or bool(unwritten)
                if not self._still_held(job, unwritten):
                    self._stop_trainer()
                    return None
            if not self._draining():
                serving_at = now
            elif now - serving_at >= self._settings.drain_seconds:
                self._stop_trainer()
                queue.release(self._store, job)
                return None

    def _still_held(self, job: Job, unwritten: Json) -> bool:
        try:
            held = queue.heartbeat(self._store, job, **unwritten)
        except OUTAGES as error:
            # Training goes on. If the job is given away meanwhile, its result is refused.
            logger.warning("A heartbeat failed: %s", error)
            return True
        unwritten.clear()
        return held

    def _past_a_limit(self, seconds: float) -> Failure | None:
        max_bytes, max_seconds = self._settings.max_job_bytes, self._settings.max_job_seconds
        if self._trainer.resident_bytes() > max_bytes:
            self._trainer.kill()
            return Failure(
                "out_of_memory",
                f"The job needed more than {max_bytes // MIB} MiB of memory. "
                "Lower batch_size, send fewer graphs, or raise UGPROMPT_MAX_JOB_BYTES.",
            )
        if seconds > max_seconds:
            return Failure(
                "time_limit",
                f"The job ran for more than {max_seconds:g} s. "
                "Lower epochs, send fewer graphs, or raise UGPROMPT_MAX_JOB_SECONDS.",
            )
        return None

    def _stop_trainer(self) -> None:
        """Asks first, because a trainer that leaves its job by itself stays warm."""
        self._trainer.send(Stop())
        deadline = time.monotonic() + STOP_SECONDS
        while self._trainer.alive and time.monotonic() < deadline:
            if isinstance(self._trainer.receive(TICK_SECONDS), Idle | Failure):
                return
        self._trainer.kill()

    def _replace_trainer(self) -> None:
        self._trainer.kill()
        if not self._draining():
            self._trainer = Trainer(self._settings)
