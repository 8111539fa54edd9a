"""Follows a job to its end, over server-sent events, with a progress bar."""

import time
from collections.abc import Iterator

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ugprompt.connection import Connection, ServiceError, route
from ugprompt.resources import Job

# Jobs outlive a restart of the service, and so should whoever waits for one.
LONGEST_OUTAGE_SECONDS = 120
RECONNECT_SECONDS = 0.5


class JobError(Exception):
    """The job failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        reason = "was cancelled." if job.status == "cancelled" else f"failed: {job.error}"
        super().__init__(f"Job {job.id} {reason}")
        self.job = job


def follow(connection: Connection, job: Job) -> Iterator[Job]:
    """The job at each change, until it has ended."""
    yield job
    lost_at = None
    while not job.ended:
        try:
            for event in connection.events(route("jobs", job.id, "events")):
                lost_at = None
                yield (job := Job.model_validate_json(event))
        except ServiceError as error:
            lost_at = lost_at or time.monotonic()
            if error.refused or time.monotonic() - lost_at > LONGEST_OUTAGE_SECONDS:
                raise
        if not job.ended:
            time.sleep(RECONNECT_SECONDS)


def wait(connection: Connection, job: Job, progress: bool) -> Job:
    console = Console(stderr=True)
    watched = progress and (console.is_terminal or console.is_jupyter)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not watched) as bar:
        task = bar.add_task(job.status, total=None)
        for seen in follow(connection, job):
            steps = seen.progress.steps or None
            bar.update(task, description=seen.status, completed=seen.progress.step, total=steps)
    if seen.status != "succeeded":
        raise JobError(seen)
    return seen
