"""What a supervisor and its trainer tell each other."""

from dataclasses import dataclass

from core.store.tables import Json

CRASHED = "internal_error"  # the code of a failure that nobody foresaw


@dataclass(frozen=True)
class Stop:
    """To the trainer: leave the current job. A claimed `Job` is the only other order."""


@dataclass(frozen=True)
class Idle:
    """From the trainer: it has started, or is through with its job."""


@dataclass(frozen=True)
class Failure:
    """From the trainer, in place of `Idle`: the job cannot succeed."""

    code: str
    message: str


@dataclass(frozen=True)
class Update:
    """From the trainer: columns of the job, to be written with the next heartbeat."""

    columns: Json
