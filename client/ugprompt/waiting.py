"""Follows a job to its end, over server-sent events, with a progress bar."""

import sys
import time
from collections.abc import Iterator

from tqdm import tqdm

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
    # Rich's own bar would need ipywidgets in a notebook.
    watched = progress and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    with tqdm(desc=job.status, unit="step", leave=False, miniters=0, disable=not watched) as bar:
        for seen in follow(connection, job):
            bar.total = seen.progress.steps
            bar.set_description(seen.status, refresh=False)
            bar.update(seen.progress.step - bar.n)
    if seen.status != "succeeded":
        raise JobError(seen)
    return seen
