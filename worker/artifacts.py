"""Between stored files and the objects that they hold. The API uses these too."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors import SafetensorError

from core.graphs import GraphLimits, Graphs, read_npz
from core.prompts import Adapter, load_adapter
from core.store.settings import Settings
from core.store.store import Store
from core.store.tables import Model, new_id
from ugprompt.program.files import ModelFile

# What was accepted once stays readable, whatever the limits are by now.
NO_LIMITS = GraphLimits(**{limit.name: sys.maxsize for limit in fields(GraphLimits)})


def graph_limits(settings: Settings) -> GraphLimits:
    return GraphLimits(
        graphs=settings.max_graphs,
        nodes=settings.max_nodes,
        edges=settings.max_edges,
        features=settings.max_features,
        unpacked_bytes=settings.max_unpacked_bytes,
    )


def pick_device(settings: Settings) -> torch.device:
    if settings.device != "auto":
        return torch.device(settings.device)
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def scratch_file(store: Store) -> Iterator[Path]:
    with TemporaryDirectory(dir=store.scratch) as folder:
        try:
            yield Path(folder, "file")
        except SafetensorError as error:
            if "I/O error" in str(error):  # how it reports a full disk
                raise OSError(str(error)) from error
            raise


def model_row(store: Store, project_id: str, model: ModelFile, name: str | None = None) -> Model:
    """Stores the file and returns its row, for the caller to commit."""
    with scratch_file(store) as path:
        model.save(path)
        blob = store.blobs.put(path)
    summary = model.program.model_dump(
        include={"task", "features", "classes", "class_names", "architecture"}
    )
    summary["verified"] = model.verified
    return Model(id=new_id("model"), project_id=project_id, name=name, blob=blob, summary=summary)


def read_model(store: Store, blob: str) -> ModelFile:
    with store.blobs.file(blob) as path:
        return ModelFile.load(path)


def read_dataset(store: Store, blob: str) -> Graphs:
    with store.blobs.file(blob) as path:
        return read_npz(path, NO_LIMITS)


def read_adapter(store: Store, blob: str, device: torch.device) -> Adapter:
    with store.blobs.file(blob) as path:
        return load_adapter(path, device)
