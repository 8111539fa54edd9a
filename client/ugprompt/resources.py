"""The shapes that the HTTP API answers with. The server writes them and the client reads them."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel

Item = TypeVar("Item")
JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Page(BaseModel, Generic[Item]):
    """Newest first. Pass `next` as `after` for the page that follows."""

    items: list[Item]
    next: str | None = None


class Model(BaseModel):
    """A frozen GNN. It is `verified` if it reproduced logits of the user's own module."""

    id: str
    name: str | None
    task: str
    features: int
    classes: int | None
    class_names: list[str] | None
    verified: bool
    created_at: datetime


class Dataset(BaseModel):
    id: str
    name: str | None
    graphs: int
    nodes: int
    edges: int
    features: int
    labeled: int
    created_at: datetime


class Profile(BaseModel):
    """A summary of the labelled graphs that a model was trained on."""

    id: str
    name: str | None
    model: str
    created_at: datetime


class Prompt(BaseModel):
    id: str
    model: str
    job: str | None
    method: str
    created_at: datetime


class Progress(BaseModel):
    """Counted in optimizer steps."""

    step: int = 0
    steps: int = 0
    losses: dict[str, float] = {}


class Job(BaseModel):
    id: str
    kind: Literal["adapt", "pretrain", "score"]
    status: JobStatus
    method: str | None
    model: str | None
    dataset: str | None
    profile: str | None
    prompt: str | None
    config: dict[str, Any]
    progress: Progress
    report: dict[str, Any] | None = None
    error: str | None
    attempts: int
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")


class Deployment(BaseModel):
    """A name that points to a prompt."""

    name: str
    prompt: str
    model: str
    version: int
    updated_at: datetime


class Release(BaseModel):
    """One entry of a deployment's history."""

    version: int
    prompt: str
    action: str
    created_at: datetime
