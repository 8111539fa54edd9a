"""The shapes that the HTTP API answers with. The server writes them and the client reads them."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from ugprompt.report import Change, Drift, Gain, Report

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
    architecture: dict[str, Any] | None = Field(None, description="Of a plain stack of layers.")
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
    report: Report | None = None
    error: str | None
    error_code: str | None = None
    attempts: int
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")

    def _repr_html_(self) -> str:
        from ugprompt import display, views

        return display.to_html(views.job_blocks(self))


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


class DeploymentDrift(BaseModel):
    """Recent traffic against the data that the prompt was fitted on."""

    deployment: str
    prompt: str
    items: int
    drift: Drift | None = Field(description="Null for a prompt that has no summary of its data.")


class Drawing(BaseModel):
    """An item's graph, or for nodes their neighbourhood, numbered from 0."""

    nodes: int
    edges: list[tuple[int, int]] = Field(description="Each once, whatever its direction.")
    focus: list[int] = Field(description="The nodes that a node or edge item is about.")
    truncated: bool


class AuditItem(Change):
    name: str | None = Field(description="The user's own id of the graph or node.")
    graph: Drawing | None = Field(description="Null once the job's dataset is deleted.")


class AuditSample(BaseModel):
    """A random sample of the predictions that a prompt changed."""

    predictions: int
    changed: int
    independent: bool = Field(description="Each item is about one label, and takes 0 or 1.")
    class_names: list[str]
    items: list[AuditItem]
    gain: Gain | None = Field(description="From the labels that were posted last.")


class Method(BaseModel):
    name: str
    summary: str
    labels: Literal["optional", "required", "unused"]
    needs_model: bool
    needs_head: bool
    settings: dict[str, Any] = Field(description="The JSON Schema of its `hyperparameters`.")
