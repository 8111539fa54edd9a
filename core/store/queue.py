"""The job queue, which is the jobs table: submit, claim under a lease, finish exactly once."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Update, func, select, update
from sqlalchemy.orm import Session, aliased

from core.store.settings import Queue
from core.store.store import Store
from core.store.tables import ACTIVE, Base, Job, Json, Project, Status, now
from ugprompt.errors import InputError, LimitError


def submit(store: Store, job: Job, new_rows: Sequence[Base] = ()) -> Job:
    """Commits the job with the rows that came with it, in order, and wakes a worker.

    A retry under the same idempotency key adds nothing and returns the first job.
    """
    limit = store.settings.max_queued_jobs
    with store.database.write() as session:
        # One submission of a project at a time, so that the two checks below hold.
        session.get_one(Project, job.project_id, with_for_update={"key_share": True})
        if earlier := _earlier_submission(session, job):
            return earlier
        queued = select(func.count()).where(
            Job.status == "queued", Job.project_id == job.project_id
        )
        if session.scalars(queued).one() >= limit:
            message = f"This project has {limit} queued jobs. Wait for some, or cancel them."
            raise LimitError(message, "queue_full")
        for row in (*new_rows, job):
            session.add(row)
            session.flush()
    store.wakeups.send(job.queue)
    return job


def _earlier_submission(session: Session, job: Job) -> Job | None:
    if job.idempotency_key is None:
        return None
    same_key = select(Job).filter_by(project_id=job.project_id, idempotency_key=job.idempotency_key)
    earlier = session.scalar(same_key)
    if earlier and earlier.request_hash != job.request_hash:
        message = f"This Idempotency-Key was used for a different request, job {earlier.id}."
        raise InputError(message, "idempotency_key_reused")
    return earlier


def claim(store: Store, queues: Sequence[Queue]) -> Job | None:
    """Leases the oldest job of the project with the fewest running. Equals take turns."""
    clock, other = store.database.clock, aliased(Job)
    running = select(func.count()).where(other.status == "running", other.project_id == Project.id)
    next_job = (
        select(Job)
        .join(Project)
        .where(Job.status == "queued", Job.queue.in_(queues))
        .order_by(running.scalar_subquery(), Project.served_at, Job.created_at)
        .limit(1)
        .with_for_update(of=Job, skip_locked=True, key_share=True)
    )
    with store.database.write() as session:
        job = session.scalar(next_job)
        if job is None:
            return None
        job.status, job.attempt = "running", job.attempt + 1
        job.started_at = job.started_at or now()
        job.lease_until = clock + store.settings.lease_seconds
        session.execute(update(Project).filter_by(id=job.project_id).values(served_at=clock))
    return job


def heartbeat(store: Store, job: Job, **columns: Any) -> bool:
    """Renews the lease. False means that the job was cancelled or went to another worker."""
    lease_until = store.database.clock + store.settings.lease_seconds
    with store.database.write() as session:
        return _changed(session, _held(job).values(lease_until=lease_until, **columns))


def succeed(store: Store, job: Job, new_rows: Sequence[Base] = (), **columns: Any) -> bool:
    """Commits the results together with the status, or nothing if the lease is gone."""
    with store.database.write() as session:
        session.add_all(new_rows)
        session.flush()
        finished = _changed(session, _held(job).values(**_ended("succeeded"), **columns))
        if not finished:
            session.rollback()
    return finished


def fail(store: Store, job: Job, code: str, message: str) -> bool:
    error = {"code": code, "message": message}
    with store.database.write() as session:
        return _changed(session, _held(job).values(**_ended("failed"), error=error))


def release(store: Store, job: Job) -> None:
    """Hands a job back on a clean shutdown, which does not count against its attempts."""
    with store.database.write() as session:
        session.execute(_held(job).values(status="queued", lease_until=None))
    store.wakeups.send(job.queue)


def retry(store: Store, job: Job, code: str, cause: str) -> None:
    """Hands a job back after a fault that may not be its own, until its attempts are spent."""
    with store.database.write() as session:
        session.execute(_lost(store, job, code, cause))
    store.wakeups.send(job.queue)


def requeue_expired(store: Store) -> list[str]:
    """Takes jobs back from workers that have died or frozen, and returns their ids."""
    expired = select(Job).where(Job.status == "running", Job.lease_until < store.database.clock)
    with store.database.write() as session:
        jobs = session.scalars(expired.with_for_update(skip_locked=True)).all()
        for job in jobs:
            session.execute(_lost(store, job, "worker_lost", "The worker stopped answering."))
    return [job.id for job in jobs]


def cancel(session: Session, job_id: str) -> bool:
    """False if the job has already ended. Its worker notices at the next heartbeat."""
    active = update(Job).where(Job.id == job_id, Job.status.in_(ACTIVE))
    return _changed(session, active.values(**_ended("cancelled")))


def depths(session: Session) -> dict[tuple[Queue, Status], int]:
    """How many jobs are queued or running, for each queue that has any."""
    counts = select(Job.queue, Job.status, func.count()).where(Job.status.in_(ACTIVE))
    rows = session.execute(counts.group_by(Job.queue, Job.status))
    return {(queue, status): count for queue, status, count in rows}


def _held(job: Job) -> Update:
    # A worker that lost its lease may wake up later. The attempt number voids what it writes.
    held = update(Job).filter_by(id=job.id, attempt=job.attempt, status="running")
    return held.execution_options(synchronize_session=False)


def _lost(store: Store, job: Job, code: str, cause: str) -> Update:
    lost = job.lost_attempts + 1
    if lost < store.settings.max_attempts:
        return _held(job).values(status="queued", lease_until=None, lost_attempts=lost)
    error = {"code": code, "message": f"{cause} The job was given up after {lost} attempts."}
    return _held(job).values(**_ended("failed"), lost_attempts=lost, error=error)


def _ended(status: Status) -> Json:
    return {"status": status, "finished_at": now(), "lease_until": None, "state_blob": None}


def _changed(session: Session, statement: Update) -> bool:
    return session.scalar(statement.returning(Job.id)) is not None
