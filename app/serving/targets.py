"""What a prediction names, read from the store: a model, perhaps under a prompt, and a dataset."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Protocol
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
import torch

from app.rows import Rows
from app.serving.cache import Entry
from app.serving.node_ids import NodeIndex
from core.engine import FrozenModel
from core.graphs import Graphs
from core.prompts import Adapter
from core.scoring import classes_of
from core.store.tables import Dataset, Deployment, Model, Prompt
from ugprompt.errors import InputError
from worker.artifacts import read_adapter, read_dataset, read_model

# A small request is back from a CPU before it would have reached a GPU.
CPU = torch.device("cpu")
BYTES_PER_ID = 200
Name = tuple[type[Model | Prompt | Deployment], str]
_models: WeakValueDictionary[str, FrozenModel] = WeakValueDictionary()
_model_bytes: WeakKeyDictionary[FrozenModel, int] = WeakKeyDictionary()


class Naming(Protocol):
    prompt: str | None
    model: str | None
    deployment: str | None


@dataclass(frozen=True, eq=False)
class Target:
    model: FrozenModel
    model_bytes: int
    adapter: Adapter | None
    model_id: str
    prompt_id: str | None
    deployment: Deployment | None
    class_names: list[str] | None
    independent: bool


@dataclass(frozen=True, eq=False)
class StoredGraphs:
    id: str
    graphs: Graphs
    index: NodeIndex


def name_in(request: Naming) -> Name:
    match request.prompt, request.model, request.deployment:
        case str(prompt), None, None:
            return Prompt, prompt
        case None, str(model), None:
            return Model, model
        case None, None, str(deployment):
            return Deployment, deployment
    raise InputError("Name exactly one of `prompt`, `model` and `deployment`.")


def resolve(rows: Rows, name: Name) -> tuple[Model, Prompt | None, Deployment | None]:
    with rows.store.database.read() as session:
        row = rows.find(session, *name)
        if isinstance(row, Model):
            return row, None, None
        prompt = row if isinstance(row, Prompt) else rows.find(session, Prompt, row.prompt_id)
        deployment = row if isinstance(row, Deployment) else None
        return rows.find(session, Model, prompt.model_id), prompt, deployment


def pointer(deployment_id: str, prompt_id: str) -> str:
    """A deployment's state, as a fact for the cache."""
    return f"{deployment_id} {prompt_id}"


def load_target(rows: Rows, name: Name) -> Entry:
    model_row, prompt, deployment = resolve(rows, name)
    # Prompts of one model share one copy of it, and so can share a batch.
    if (model := _models.get(model_row.blob)) is None:
        file = read_model(rows.store, model_row.blob)
        loaded = FrozenModel(file, CPU)
        _model_bytes[loaded] = _bytes(file.weights.values())
        model = _models.setdefault(model_row.blob, loaded)
    sizes: dict[Hashable, int] = {model_row.blob: _model_bytes[model]}
    facts, adapter = {model_row.id}, None
    if prompt:
        adapter = read_adapter(rows.store, prompt.blob, CPU)
        sizes[name] = _bytes(adapter.state_dict().values())
        facts.add(pointer(deployment.id, prompt.id) if deployment else prompt.id)
    class_names, independent = classes_of(model, adapter)
    target = Target(
        model,
        _model_bytes[model],
        adapter,
        model_row.id,
        prompt.id if prompt else None,
        deployment,
        class_names=class_names,
        independent=independent,
    )
    return Entry(target, sizes, frozenset(facts))


def load_dataset(rows: Rows, dataset_id: str) -> Entry:
    row = rows.get(Dataset, dataset_id)
    graphs = read_dataset(rows.store, row.blob)
    x = [graphs.x] if isinstance(graphs.x, np.ndarray) else [graphs.x.data, graphs.x.indices]
    size = _bytes([*x, graphs.edge_index, graphs.edge_attr, graphs.edge_weight])
    size += BYTES_PER_ID * len(graphs.node_ids or graphs.graph_ids or ())
    stored = StoredGraphs(row.id, graphs, NodeIndex(graphs))
    return Entry(stored, {row.id: size}, frozenset([row.id]))


def _bytes(arrays: Iterable[object]) -> int:
    return sum(getattr(array, "nbytes", 0) for array in arrays)
