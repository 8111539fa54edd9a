"""Labels for a sample of the predictions that a prompt changed, and the gain that they show."""

from typing import Annotated

from fastapi import APIRouter, Query
from sqlalchemy import select

from app import uploads
from app.dependencies import OwnRows, ThisService
from app.drawings import draw_items
from app.problems import Refusal
from app.rows import Rows
from app.schemas import AuditLabels
from core.reports.audit import Changes, draw_sample, estimate_gain
from core.store.tables import Audit, Dataset, Prompt
from ugprompt.errors import InputError
from ugprompt.report import Gain
from ugprompt.resources import AuditItem, AuditSample
from worker.artifacts import read_dataset

router = APIRouter(prefix="/prompts/{id}/audit", tags=["prompts"])


@router.get("")
async def draw_audit_sample(
    id: str,
    rows: OwnRows,
    service: ThisService,
    size: Annotated[int, Query(ge=1, le=1000)] = 30,
    seed: Annotated[int, Query(ge=0, lt=2**32)] = 0,
) -> AuditSample:
    """Label all of it: a part that you choose is no longer random."""
    return await uploads.in_turn(service, _sample, rows, id, size, seed)


@router.post("")
def post_audit_labels(id: str, request: AuditLabels, rows: OwnRows) -> Gain:
    """Each post stands alone, so send every label that you have."""
    prompt, changes, names = _changes(rows, id)
    classes = {} if changes.independent else {name: number for number, name in enumerate(names)}
    labels = {}
    for key, label in request.labels.items():
        if isinstance(label, str) and label not in classes:
            known = ", ".join(classes) or "the numbers 0 and 1"
            raise InputError(f"Id {key} has the class {label!r}, but the classes are {known}.")
        labels[key] = classes[label] if isinstance(label, str) else label
    gain = estimate_gain(changes, labels)
    audit = Audit(project_id=rows.project, prompt_id=prompt.id, labels=labels, result=dict(gain))
    with rows.store.database.write() as session:
        session.add(audit)
    return gain


def _changes(rows: Rows, prompt_id: str) -> tuple[Prompt, Changes, list[str]]:
    with rows.store.database.read() as session:
        prompt = rows.find(session, Prompt, prompt_id)
        after = prompt.report["after"]
    if prompt.changes_blob is None:
        detail = "This prompt brings its own classes, so there is no earlier prediction to compare."
        raise Refusal(409, "not_auditable", detail)
    changes = Changes.from_bytes(rows.store.blobs.read(prompt.changes_blob))
    return prompt, changes, after["class_names"]


def _sample(rows: Rows, prompt_id: str, size: int, seed: int) -> AuditSample:
    prompt, changes, class_names = _changes(rows, prompt_id)
    sample = draw_sample(changes, size, seed)
    items = [AuditItem(**dict(change), name=None, graph=None) for change in sample]
    if items and prompt.dataset_id:
        graphs = read_dataset(rows.store, rows.get(Dataset, prompt.dataset_id).blob)
        drawn = draw_items(graphs, changes.items, [item.item for item in items])
        for item, (name, drawing) in zip(items, drawn, strict=True):
            item.name, item.graph = name, drawing
    latest = select(Audit.result).filter_by(prompt_id=prompt.id).order_by(Audit.created_at.desc())
    with rows.store.database.read() as session:
        result = session.scalar(latest.limit(1))
    return AuditSample(
        predictions=changes.predictions,
        changed=len(changes.ids),
        independent=changes.independent,
        class_names=class_names,
        items=items,
        gain=Gain(**result) if result else None,
    )
