"""Jobs that exist: watching, cancelling, results."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Depends, Request
from fastapi.sse import EventSourceResponse
from sqlalchemy.exc import SQLAlchemyError
from starlette.responses import StreamingResponse

from app import views
from app.dependencies import PAGE_SIZE, After, Limit, OwnRows, ThisService
from app.downloads import download, file_route
from app.problems import Refusal
from core.store import queue
from core.store.tables import Job
from ugprompt import resources

router = APIRouter(prefix="/jobs", tags=["jobs"])
# Between two looks at a job. The pause grows, so that a short job is seen to end at once.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.01, 0.1
TABLE_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


@router.get("")
def list_jobs(
    rows: OwnRows,
    status: resources.JobStatus | None = None,
    limit: Limit = PAGE_SIZE,
    after: After = None,
) -> resources.Page[resources.Job]:
    """Without their reports."""
    filters = [Job.status == status] if status else []
    return views.page(rows.page(Job, limit, after, *filters), views.job)


@router.get("/{id}")
def get_job(id: str, rows: OwnRows) -> resources.Job:
    with rows.store.database.read() as session:
        job = rows.find(session, Job, id)
        return views.job(job, job.report if job.status == "succeeded" else None)


@router.get("/{id}/events", response_class=EventSourceResponse)
async def watch_job(
    job: Annotated[resources.Job, Depends(get_job)],
    rows: OwnRows,
    service: ThisService,
    request: Request,
) -> AsyncIterator[resources.Job]:
    """The job at each change, until it ends. If the stream stops before that, connect again."""
    yield job
    pause = FIRST_PAUSE_SECONDS
    while not job.ended:
        await asyncio.sleep(pause)
        pause = min(1.15 * pause, LONGEST_PAUSE_SECONDS)
        if service.draining() or not service.keyring.still_holds(request.state.grant):
            return
        try:
            latest = await to_thread.run_sync(get_job, job.id, rows)
        except (Refusal, SQLAlchemyError):
            return  # the next connection gets the error as a proper answer
        if latest != job:
            yield (job := latest)


@router.get("/{id}/result", **file_route(*TABLE_TYPES.values()))
def download_result(id: str, rows: OwnRows) -> StreamingResponse:
    job = rows.get(Job, id)
    if job.scores_blob is None:
        detail = f"Only a scoring job that has succeeded has a table; this {job.kind} job is"
        raise Refusal(409, "no_result", f"{detail} {job.status}.")
    suffix = job.config["format"]
    return download(rows.store, job.scores_blob, f"{job.id}.{suffix}", TABLE_TYPES[suffix])


@router.post("/{id}/cancel")
def cancel_job(id: str, rows: OwnRows) -> resources.Job:
    """A job that has already ended stays as it is."""
    with rows.store.database.write() as session:
        queue.cancel(session, rows.find(session, Job, id).id)
    return get_job(id, rows)


@router.delete("/{id}", status_code=204)
def delete_job(id: str, rows: OwnRows) -> None:
    """Its model, dataset, profile and prompt stay."""
    rows.delete(Job, id)
