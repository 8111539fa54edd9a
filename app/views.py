"""Rows as the API shows them."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from core.store import tables
from ugprompt import resources

Row = TypeVar("Row")
Shown = TypeVar("Shown")


def page(
    found: tuple[Sequence[Row], str | None], view: Callable[[Row], Shown]
) -> resources.Page[Shown]:
    rows, cursor = found
    return resources.Page(items=[view(row) for row in rows], next=cursor)


def model(row: tables.Model) -> resources.Model:
    return resources.Model(id=row.id, name=row.name, created_at=row.created_at, **row.summary)


def dataset(row: tables.Dataset) -> resources.Dataset:
    return resources.Dataset(id=row.id, name=row.name, created_at=row.created_at, **row.summary)


def profile(row: tables.Profile) -> resources.Profile:
    return resources.Profile(
        id=row.id, name=row.name, model=row.model_id, created_at=row.created_at
    )


def prompt(row: tables.Prompt) -> resources.Prompt:
    return resources.Prompt(
        id=row.id, model=row.model_id, job=row.job_id, created_at=row.created_at, **row.summary
    )


def job(row: tables.Job, report: tables.Json | None = None) -> resources.Job:
    error = row.error or {}
    return resources.Job.model_validate(
        {
            "id": row.id,
            "kind": row.kind,
            "status": row.status,
            "method": row.config.get("method"),
            "model": row.model_id,
            "dataset": row.dataset_id,
            "profile": row.profile_id,
            "prompt": row.prompt_id,
            "config": row.config,
            "progress": row.progress or {},
            "report": report,
            "error": error.get("message"),
            "error_code": error.get("code"),
            "attempts": row.attempt,
            "created_at": row.created_at,
            "started_at": row.started_at,
            "finished_at": row.finished_at,
        }
    )
