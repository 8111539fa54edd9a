"""Frozen models. One upload serves many jobs."""

from typing import Annotated

from fastapi import Form

from app import uploads, views
from app.dependencies import IdempotencyKey, OwnRows, ThisService
from app.idempotency import create_once
from app.problems import Refusal
from app.routes.collection import collection
from app.schemas import ModelConfig, ModelForm, parse_config
from core.store.tables import Model
from ugprompt import resources
from worker.artifacts import model_row

router = collection(Model, resources.Model, views.model)


@router.post("", status_code=201)
async def create_model(
    form: Annotated[ModelForm, Form(media_type="multipart/form-data")],
    rows: OwnRows,
    service: ThisService,
    idempotency_key: IdempotencyKey = None,
) -> resources.Model:
    config = parse_config(ModelConfig, form.config)

    def make() -> Model:
        with rows.store.database.read() as session:
            if form.name and (
                other := session.scalar(rows.select(Model).filter_by(name=form.name))
            ):
                raise Refusal(409, "name_taken", f"{other.id} is already named {form.name!r}.")
        model = uploads.read_checkpoint(rows.store, form.checkpoint, form.probe, config)
        return model_row(rows.store, rows.project, model, form.name)

    row = await uploads.in_turn(service, create_once, rows, Model, idempotency_key, form, make)
    return views.model(row)
