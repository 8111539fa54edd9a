"""Uploaded files: first read and checked, and only then stored, so bad input leaves nothing."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from anyio import to_thread
from fastapi import UploadFile

from app.rows import Rows
from app.schemas import ModelConfig
from app.service import Service
from app.serving.targets import CPU
from core.engine import FrozenModel
from core.graphs import Graphs, ReadOptions, read_graphs, write_npz
from core.models import conform, load_model
from core.profiles import make_profile
from core.store.store import Store
from core.store.tables import Dataset, Model, Profile, new_id
from ugprompt.errors import InputError
from ugprompt.profile import Profile as SourceProfile
from ugprompt.program.files import ModelFile
from worker.artifacts import graph_limits, scratch_file

Result = TypeVar("Result")


async def in_turn(service: Service, work: Callable[..., Result], *arguments: object) -> Result:
    """Runs the reading of an upload in a thread, a few at a time."""
    return await to_thread.run_sync(work, *arguments, limiter=service.uploads)


@contextmanager
def blaming(part: str) -> Iterator[None]:
    """Says which part of the request an error is about."""
    try:
        yield
    except InputError as error:
        error.args = (f"{part}: {error}",)
        raise


@contextmanager
def on_disk(store: Store, upload: UploadFile) -> Iterator[Path]:
    """The readers want a path, and an upload is spooled to a file that has none."""
    with scratch_file(store) as path:
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        yield path


def read_graph_file(store: Store, upload: UploadFile, options: ReadOptions, part: str) -> Graphs:
    with blaming(part), on_disk(store, upload) as path:
        return read_graphs(path, upload.filename or "", options, graph_limits(store.settings))


def read_checkpoint(
    store: Store, checkpoint: UploadFile, probe: UploadFile | None, config: ModelConfig
) -> ModelFile:
    with on_disk(store, checkpoint) as path:
        if probe is None:
            return load_model(path, config.architecture, None, config.preprocessing)
        with on_disk(store, probe) as probe_path:
            return load_model(path, config.architecture, probe_path, config.preprocessing)


def read_reference(
    store: Store, model: ModelFile, reference: UploadFile, options: ReadOptions, hops: int | None
) -> SourceProfile:
    """The graphs themselves are never stored."""
    graphs = read_graph_file(store, reference, options, "reference")
    with blaming("reference"):
        return make_profile(FrozenModel(model, CPU), conform(model.program, graphs), hops)


def dataset_row(rows: Rows, graphs: Graphs, name: str | None = None) -> Dataset:
    with scratch_file(rows.store) as path:
        write_npz(graphs, path)
        blob = rows.store.blobs.put(path)
    known = 0 if graphs.y is None else (graphs.y.reshape(len(graphs.y), -1) >= 0).any(1).sum()
    summary = {
        "graphs": graphs.count,
        "nodes": graphs.x.shape[0],
        "edges": graphs.edge_index.shape[1],
        "features": graphs.x.shape[1],
        "labeled": int(known),
    }
    return Dataset(
        id=new_id("dataset"), project_id=rows.project, name=name, blob=blob, summary=summary
    )


def profile_row(
    rows: Rows, model: Model, profile: SourceProfile, name: str | None = None
) -> Profile:
    blob = rows.store.blobs.put(profile.to_bytes())
    return Profile(
        id=new_id("profile"), project_id=rows.project, name=name, blob=blob, model_id=model.id
    )
