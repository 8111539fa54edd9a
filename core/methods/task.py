"""What a method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from core.engine import FrozenModel, Items
from core.graphs import Graphs
from core.prompts import Adapter
from ugprompt.profile import Profile
from ugprompt.program.files import ModelFile
from ugprompt.program.schema import Program
from ugprompt.report import Candidate


class Settings(BaseModel):
    """The base of each method's `hyperparameters`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TrainingSettings(Settings):
    """What the methods that train by gradient steps share."""

    epochs: int = Field(50, ge=1, le=10_000)
    batch_size: int | None = Field(
        None, ge=1, le=10**7, description="32 graphs, or all the nodes that it trains on."
    )
    # Ten times this rate cost prompts up to 10 points on features a thousand wide.
    learning_rate: float = Field(0.001, gt=0, le=10)
    weight_decay: float = Field(0.0, ge=0, le=100)


class Monitor:
    """Watches a job. This one does nothing; the worker's reports to the database."""

    def progress(self, step: int, steps: int, losses: dict[str, float]) -> None:
        """Called at the first step, at the last, and about ten times a second between them."""

    def save(self, state: bytes) -> None:
        """Keeps what a later attempt needs to go on from the end of an epoch."""

    def restore(self) -> bytes | None:
        """What an earlier attempt saved last."""
        return None


@dataclass
class Task:
    model: FrozenModel
    graphs: Graphs  # without y, so that a method cannot see labels that it was not given
    items: Items
    labels: Tensor | None = None  # of each item, on the device; -1 is unlabeled
    class_names: list[str] | None = None  # of the labels
    profile: Profile | None = None
    class_prior: np.ndarray | None = None  # sums to 1
    seed: int = 0
    monitor: Monitor = field(default_factory=Monitor)
    curves: dict[str, list[float]] = field(default_factory=dict)  # each loss, by epoch
    steps: int = 0  # optimizer steps so far


@dataclass
class Result:
    adapter: Adapter
    reason: str
    candidates: list[Candidate] = field(default_factory=list)


@dataclass(frozen=True)
class Method:
    """A way to train an adapter for a frozen model."""

    summary: str
    settings: type[Settings]
    train: Callable[[Task, Any], Result]
    labels: Literal["optional", "required", "unused"] = "optional"
    #: False where the adapter brings its own classes, so that a bare encoder will do.
    needs_head: bool = True
    #: Whether it also works where an item may have several labels.
    independent_labels: bool = False
    #: Hops of neighbours that its adapter reads beyond those that the model reads.
    margin: int = 0
    #: Refuses, at submission, what only this method cannot take: check(program, graphs, unit).
    check: Callable[[Program, Graphs, str], None] | None = None


@dataclass(frozen=True)
class Pretraining:
    """A way to make a model from unlabeled graphs: train(graphs, settings, device, monitor)."""

    summary: str
    settings: type[Settings]
    train: Callable[[Graphs, Any, Any, Monitor], ModelFile]
    check: Callable[[Graphs], None]
