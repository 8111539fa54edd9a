"""New jobs. Whatever a worker would refuse is refused here, before anything is stored."""

import logging
from typing import Annotated

from fastapi import APIRouter, Form, Response
from pydantic import BaseModel

from app import uploads, views
from app.dependencies import IdempotencyKey, OwnRows, ThisService
from app.idempotency import fingerprint
from app.rows import Rows
from app.schemas import JobForm, Scoring, SubmissionConfig, parse_config
from app.serving.targets import CPU, name_in, resolve
from core.methods import PRETRAININGS
from core.methods.config import JobConfig, check_job
from core.models import conform
from core.store import queue
from core.store.settings import Queue
from core.store.tables import Dataset, Job, Model, Profile, Stored
from core.units import check_unit, hops_of
from ugprompt import resources
from ugprompt.errors import InputError
from ugprompt.profile import Profile as SourceProfile
from ugprompt.program.files import ModelFile
from worker.artifacts import model_row, read_adapter, read_dataset, read_model

logger = logging.getLogger(__name__)
router = APIRouter(tags=["jobs"])


@router.post("/jobs", status_code=202)
async def submit_job(
    form: Annotated[JobForm, Form(media_type="multipart/form-data")],
    rows: OwnRows,
    service: ThisService,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> resources.Job:
    """Adapts a frozen model to the target graphs, or pre-trains an encoder on them."""
    return _accepted(await uploads.in_turn(service, _train, rows, form, idempotency_key), response)


@router.post("/jobs/scoring", status_code=202)
async def submit_scoring_job(
    request: Scoring,
    rows: OwnRows,
    service: ThisService,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> resources.Job:
    """Scores a stored dataset. The table is at GET /jobs/{id}/result once the job has succeeded."""
    job = await uploads.in_turn(service, _score, rows, request, idempotency_key)
    return _accepted(job, response)


def _accepted(job: Job, response: Response) -> resources.Job:
    logger.info("Job accepted", extra={"job_id": job.id})
    response.headers["Location"] = f"/jobs/{job.id}"
    return views.job(job)


def _new_job(rows: Rows, request: BaseModel, key: str | None, chosen: Queue | None) -> Job:
    return Job(
        project_id=rows.project,
        queue=chosen or rows.store.settings.default_queue,
        idempotency_key=key,
        request_hash=None if key is None else fingerprint(request),
    )


def _train(rows: Rows, form: JobForm, key: str | None) -> Job:
    store, config = rows.store, parse_config(SubmissionConfig, form.config)
    config.settings()  # a mistyped setting should not wait for the files to be read
    job = _new_job(rows, form, key, config.queue)
    if not form.checkpoint and (form.probe or config.architecture or config.preprocessing):
        raise InputError("`probe`, `architecture` and `preprocessing` go with a `checkpoint`.")
    model = rows.get(Model, form.model) if form.model else None
    dataset = rows.get(Dataset, form.dataset) if form.dataset else None
    profile = rows.get(Profile, form.profile) if form.profile else None

    frozen = read_model(store, model.blob) if model else None
    if form.checkpoint:
        frozen = uploads.read_checkpoint(store, form.checkpoint, form.probe, config)
    if dataset:
        graphs = read_dataset(store, dataset.blob)
    else:
        assert form.graphs
        graphs = uploads.read_graph_file(store, form.graphs, config.read, "graphs")
    source = SourceProfile.from_bytes(store.blobs.read(profile.blob)) if profile else None
    if frozen is None:
        if form.reference or profile:
            raise InputError("`reference` and `profile` go with a `checkpoint` or a `model`.")
        check_job(config, None, graphs, None)
    else:
        with uploads.blaming("graphs"):
            fitted = conform(frozen.program, graphs)
        if form.reference:
            source = uploads.read_reference(store, frozen, form.reference, config.read, config.hops)
        if profile and profile.model_id != (model and model.id):
            _check_same_model(rows, profile, frozen)
        check_job(config, frozen.program, fitted, source)

    new: list[Stored] = []
    if frozen and not model:
        new.append(model := model_row(store, rows.project, frozen))
    if not dataset:
        new.append(dataset := uploads.dataset_row(rows, graphs))
    if model and source and not profile:
        new.append(profile := uploads.profile_row(rows, model, source))
    job.kind = "pretrain" if config.method in PRETRAININGS else "adapt"
    job.config = config.model_dump(mode="json", include=set(JobConfig.model_fields))
    job.model_id, job.profile_id = (row.id if row else None for row in (model, profile))
    job.dataset_id = dataset.id
    return queue.submit(store, job, new)


def _check_same_model(rows: Rows, profile: Profile, model: ModelFile) -> None:
    """A profile holds embeddings, which mean nothing to another model. A second upload will do."""
    profiled = read_model(rows.store, rows.get(Model, profile.model_id).blob)
    same = profiled.weights.keys() == model.weights.keys() and all(
        weight.equal(model.weights[name]) for name, weight in profiled.weights.items()
    )
    ours, theirs = (each.program.model_dump(exclude={"architecture"}) for each in (model, profiled))
    if not same or ours != theirs:
        raise InputError(f"The profile is of another model, {profile.model_id}.", "wrong_model")


def _score(rows: Rows, request: Scoring, key: str | None) -> Job:
    model, prompt, _ = resolve(rows, name_in(request))
    dataset = rows.get(Dataset, request.dataset)
    program = read_model(rows.store, model.blob).program
    adapter = read_adapter(rows.store, prompt.blob, CPU) if prompt else None
    graphs = conform(program, read_dataset(rows.store, dataset.blob))
    check_unit(program, adapter, graphs, hops_of(adapter, request.hops))
    job = _new_job(rows, request, key, request.queue)
    job.kind, job.config = "score", {"format": request.format, "hops": request.hops}
    job.model_id, job.dataset_id = model.id, dataset.id
    job.prompt_id = prompt.id if prompt else None
    return queue.submit(rows.store, job)
