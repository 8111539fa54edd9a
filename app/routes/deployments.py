"""Names that point to prompts."""

from collections.abc import Sequence
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Path
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app import schemas, views
from app.dependencies import PAGE_SIZE, After, Limit, OwnRows, ThisService
from app.problems import Refusal
from app.serving.traffic import deployment_drift
from core.store.tables import Deployment, Project, Promotion, Prompt, now
from ugprompt import resources

router = APIRouter(prefix="/deployments", tags=["deployments"])
NewName = Annotated[
    str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$", examples=["tox-screen"])
]


@router.get("")
def list_deployments(
    rows: OwnRows, limit: Limit = PAGE_SIZE, after: After = None
) -> resources.Page[resources.Deployment]:
    found = rows.page(Deployment, limit, after)
    with rows.store.database.read() as session:
        return views.page(found, lambda deployment: _view(session, deployment))


@router.get("/{name}")
def get_deployment(name: str, rows: OwnRows) -> resources.Deployment:
    with rows.store.database.read() as session:
        return _view(session, rows.find(session, Deployment, name))


@router.put("/{name}")
def promote(
    name: NewName, request: schemas.Promotion, rows: OwnRows, service: ThisService
) -> resources.Deployment:
    """Points the name, which may be new, to a prompt. The same prompt again changes nothing."""
    with rows.store.database.write() as session:
        # A new name has no row of its own to lock.
        session.get_one(Project, rows.project, with_for_update={"key_share": True})
        prompt = rows.find(session, Prompt, request.prompt)
        deployment = session.scalar(rows.select(Deployment).filter_by(name=name).with_for_update())
        deployment = deployment or Deployment(project_id=rows.project, name=name)
        if deployment.prompt_id != prompt.id:
            _point(session, deployment, prompt.id, "promote")
        shown = _view(session, deployment)
    service.catalog.announce_change()
    return shown


@router.post("/{name}/rollback")
def roll_back(name: str, rows: OwnRows, service: ThisService) -> resources.Deployment:
    """Undoes the last promotion that still stands. Again, it goes further back."""
    with rows.store.database.write() as session:
        deployment = rows.find(session, Deployment, name, lock=True)
        standing: list[str] = []
        for line in _history(session, deployment):
            standing = [*standing, line.prompt_id] if line.action == "promote" else standing[:-1]
        if len(standing) < 2:
            raise Refusal(409, "no_earlier_prompt", f"{name} has no earlier prompt to go back to.")
        if session.get(Prompt, standing[-2]) is None:
            detail = f"The earlier prompt, {standing[-2]}, has been deleted. Promote another."
            raise Refusal(409, "no_earlier_prompt", detail)
        _point(session, deployment, standing[-2], "rollback")
        shown = _view(session, deployment)
    service.catalog.announce_change()
    return shown


@router.get("/{name}/history")
def get_history(name: str, rows: OwnRows) -> resources.Page[resources.Release]:
    with rows.store.database.read() as session:
        history = _history(session, rows.find(session, Deployment, name))
    releases = [
        resources.Release(
            version=version, prompt=line.prompt_id, action=line.action, created_at=line.created_at
        )
        for version, line in enumerate(history, 1)
    ]
    return resources.Page(items=releases[::-1])


@router.get("/{name}/drift")
async def get_drift(name: str, rows: OwnRows, service: ThisService) -> resources.DeploymentDrift:
    target = await service.catalog.target(rows.project, (Deployment, name))
    assert target.deployment
    features = target.model.program.feature_names
    return await to_thread.run_sync(deployment_drift, rows.store, target.deployment, features)


@router.delete("/{name}", status_code=204)
def delete_deployment(name: str, rows: OwnRows, service: ThisService) -> None:
    """Its history and its traffic summaries go with it. Its prompts stay."""
    rows.delete(Deployment, name)
    service.catalog.announce_change()


def _point(session: Session, deployment: Deployment, prompt_id: str, action: str) -> None:
    deployment.prompt_id, deployment.updated_at = prompt_id, now()
    session.add(deployment)
    session.flush()
    session.add(Promotion(deployment_id=deployment.id, prompt_id=prompt_id, action=action))


def _history(session: Session, deployment: Deployment) -> Sequence[Promotion]:
    lines = select(Promotion).filter_by(deployment_id=deployment.id).order_by(Promotion.id)
    return session.scalars(lines).all()


def _view(session: Session, deployment: Deployment) -> resources.Deployment:
    versions = select(func.count()).where(Promotion.deployment_id == deployment.id)
    return resources.Deployment(
        name=deployment.name,
        prompt=deployment.prompt_id,
        model=session.get_one(Prompt, deployment.prompt_id).model_id,
        version=session.scalars(versions).one(),
        updated_at=deployment.updated_at,
    )
