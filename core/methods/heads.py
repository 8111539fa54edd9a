"""What the methods that train a head of their own share. The model embeds each item only once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from core.engine import Batch, Features, FrozenModel, Items, Links, NodeItems, Output
from core.graphs import Graphs
from core.methods.supervised import labels_of, minimize
from core.methods.task import Result, Task, TrainingSettings
from core.prompts import Adapter
from core.prompts.head import Head
from core.scoring import outputs
from core.units import head_unit
from ugprompt.errors import InputError, LimitError
from ugprompt.program.schema import Program

MAX_CLASSES = 1000
HeadT = TypeVar("HeadT", bound=Head)


class HeadSettings(TrainingSettings):
    learning_rate: float = Field(0.01, gt=0, le=10)
    new_classes: bool = Field(
        False, description="The labels are not the model's classes, even though they would fit."
    )


def check_classes(program: Program, graphs: Graphs, unit: str) -> None:
    assert graphs.y is not None
    if max(graphs.y.max() + 1, len(graphs.class_names or [])) > MAX_CLASSES:
        raise LimitError(f"A new head takes at most {MAX_CLASSES:,} classes, numbered from 0.")
    if len(np.unique(graphs.y[graphs.y >= 0])) < 2:
        raise InputError("This method needs labelled items of two classes.", "labels_required")


def new_class_names(task: Task, settings: HeadSettings) -> list[str] | None:
    """None where the labels are the model's own classes."""
    program, names = task.model.program, task.class_names
    count = len(names) if names else int(labels_of(task).max()) + 1
    if names is None:
        fits = count <= (program.classes or 0)
    else:
        fits = names == program.class_names if program.class_names else count == program.classes
    own = fits and not (settings.new_classes or task.model.independent or _on_node_pairs(task))
    return None if own else names or [str(number) for number in range(count)]


def _on_node_pairs(task: Task) -> bool:
    return task.model.program.task == "node" and task.graphs.pairs is not None


def make_head(task: Task, kind: Callable[..., HeadT], names: list[str] | None, *more: Any) -> HeadT:
    model = task.model
    unit = head_unit(task.graphs, of_nodes=isinstance(task.items, NodeItems))
    classes = len(names) if names else model.program.classes
    head = kind(unit, model.embedding_width, classes, *more).to(model.device)
    head.class_names = names
    return head


class _Embedder(Adapter):
    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    def forward(self, model: FrozenModel, batch: Batch) -> Output:
        return self.head.embed(model, batch)


def embed(task: Task, head: Head) -> Output:
    """What `head` reads of every item, and the model's own logits."""
    return outputs(task.model, _Embedder(head), task.items)


@dataclass
class _Embedded(Items):
    """Each item as a graph of one node, whose features are the item's embedding."""

    embedding: Tensor
    device: torch.device
    batch_size: int

    def __len__(self) -> int:
        return len(self.embedding)

    def batch(self, indices: np.ndarray) -> Batch:
        ptr = torch.arange(len(indices) + 1, device=self.device)
        links = Links(ptr.new_empty(2, 0), len(indices))
        return Batch(Features(self.embedding[torch.from_numpy(indices)]), ptr, links)


def tune_head(
    task: Task,
    settings: TrainingSettings,
    head: Head,
    embedded: Output,
    penalty: Callable[[], Tensor] | None = None,
) -> Result:
    labels = labels_of(task)

    def loss(batch: Batch, positions: Tensor) -> Tensor:
        own_logits = None if embedded.logits is None else embedded.logits[positions]
        value = F.cross_entropy(head.classify(batch.x.dense(), own_logits), labels[positions])
        return value if penalty is None else value + penalty()

    items = _Embedded(embedded.embedding, task.items.device, task.items.batch_size)
    return minimize(replace(task, items=items), settings, head, loss)
