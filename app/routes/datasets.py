"""Stored graphs, for jobs and predictions."""

from typing import Annotated

from fastapi import Form

from app import uploads, views
from app.dependencies import IdempotencyKey, OwnRows, ThisService
from app.idempotency import create_once
from app.routes.collection import collection
from app.schemas import DataConfig, DatasetForm, parse_config
from core.store.tables import Dataset
from ugprompt import resources

router = collection(Dataset, resources.Dataset, views.dataset)


@router.post("", status_code=201)
async def create_dataset(
    form: Annotated[DatasetForm, Form(media_type="multipart/form-data")],
    rows: OwnRows,
    service: ThisService,
    idempotency_key: IdempotencyKey = None,
) -> resources.Dataset:
    config = parse_config(DataConfig, form.config)

    def make() -> Dataset:
        graphs = uploads.read_graph_file(rows.store, form.graphs, config.read, "graphs")
        return uploads.dataset_row(rows, graphs, form.name)

    row = await uploads.in_turn(service, create_once, rows, Dataset, idempotency_key, form, make)
    return views.dataset(row)
