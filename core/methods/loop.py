"""The training loop of every method: shuffles, reports progress, saves and resumes."""

import io
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from core.engine import Batch, Items
from core.engine.replay import TakeStep, replayed
from core.methods.task import Monitor
from ugprompt.errors import InputError

PROGRESS_SECONDS = 0.1
SAVE_SECONDS = 5.0

Losses = dict[str, Tensor] | dict[str, float]
#: Takes one optimizer step on a batch and its items' positions, and returns its losses by name.
Step = Callable[[Batch, Tensor], Losses]


class Job(Protocol):
    """The part of a `Task` that the loop uses."""

    items: Items
    seed: int
    monitor: Monitor
    curves: dict[str, list[float]]
    steps: int


@dataclass(frozen=True)
class Schedule:
    """The batches of each epoch. It is known in advance, so that any epoch can be the first."""

    chosen: np.ndarray
    epochs: int
    batch_size: int
    seed: int

    def __len__(self) -> int:
        return self.epochs * self.per_epoch

    @property
    def per_epoch(self) -> int:
        return math.ceil(len(self.chosen) / self.batch_size)

    def order(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self.seed, epoch]).permutation(self.chosen)

    def orders(self) -> Iterator[np.ndarray]:
        return map(self.order, range(self.epochs))


def fit(
    task: Job,
    step: Step,
    state: nn.Module,
    epochs: int,
    batch_size: int | None = None,
    *,
    chosen: np.ndarray | None = None,
    before_epoch: Callable[[int], None] | None = None,
    fixed_shapes: bool = False,
) -> None:
    """Runs `step` over the items, or over the `chosen` ones, for `epochs`.

    `state` holds all that the steps change, optimizers included. `fixed_shapes` promises that a
    step never waits for the device and makes tensors whose shapes depend on the batch's alone; a
    GPU then replays it as a CUDA graph.
    """
    items = task.items
    chosen = np.arange(len(items)) if chosen is None else chosen
    schedule = Schedule(chosen, epochs, batch_size or items.batch_size, task.seed)
    first, last = task.steps, task.steps + len(schedule)
    start = _resume(task, state, first)
    task.steps += start * schedule.per_epoch
    meter, saved = _Meter(step), time.monotonic()
    stepping: AbstractContextManager[TakeStep] = nullcontext(partial(_eager, meter, items))
    if fixed_shapes and items.device.type == "cuda":
        stepping = replayed(meter, items, schedule.orders(), schedule.batch_size) or stepping
    reported = -math.inf
    with stepping as take_step:
        for epoch in range(start, epochs):
            if before_epoch:
                before_epoch(epoch)
            order = schedule.order(epoch)
            positions = torch.from_numpy(order).to(items.device)
            for count, at in enumerate(range(0, len(order), schedule.batch_size), 1):
                part = slice(at, at + schedule.batch_size)
                take_step(order[part], positions[part])
                task.steps += 1
                if task.steps == last or time.monotonic() - reported > PROGRESS_SECONDS:
                    task.monitor.progress(task.steps, last, meter.means(count))
                    reported = time.monotonic()
            for name, value in meter.means(schedule.per_epoch).items():
                task.curves.setdefault(name, []).append(value)
            meter.reset()
            if epoch + 1 < epochs and time.monotonic() - saved > SAVE_SECONDS:
                _save(task, state, first, epoch + 1)
                saved = time.monotonic()


def _eager(step: "_Meter", items: Items, indices: np.ndarray, positions: Tensor) -> None:
    step(items.batch(indices), positions)


class _Meter:
    """Runs a step and sums its losses on the device."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._names: list[str] = []
        self._sums: Any = np.zeros(0)

    def __call__(self, batch: Batch, positions: Tensor) -> None:
        losses = self._step(batch, positions)
        each: list[Any] = list(losses.values())
        values = torch.stack(each).detach() if isinstance(each[0], Tensor) else np.array(each)
        if self._names:
            self._sums += values
        else:
            self._names, self._sums = list(losses), values

    def means(self, steps: int) -> dict[str, float]:
        sums = self._sums.tolist()
        if not all(map(math.isfinite, sums)):
            raise InputError(
                "The loss is no longer finite. Lower `learning_rate`, and check that the features "
                "are on the scale that the model was trained on.",
                "training_diverged",
            )
        return {name: total / steps for name, total in zip(self._names, sums, strict=True)}

    def reset(self) -> None:
        self._sums[:] = 0


def _generator(device: torch.device) -> torch.Generator:
    if device.type == "cuda":
        return torch.cuda.default_generators[device.index or torch.cuda.current_device()]
    return torch.default_generator


def _save(task: Job, state: nn.Module, first_step: int, epoch: int) -> None:
    saved = {
        "format": 1,
        "loop": (first_step, task.items.device.type),
        "epoch": epoch,
        "state": state.state_dict(),
        "random": _generator(task.items.device).get_state(),
        "curves": task.curves,
    }
    torch.save(saved, buffer := io.BytesIO())
    task.monitor.save(buffer.getvalue())


def _resume(task: Job, state: nn.Module, first_step: int) -> int:
    """Restores what this loop of the job saved, if anything, and returns the epoch to begin."""
    data = task.monitor.restore()
    saved = data and torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    if not saved or (saved["format"], *saved["loop"]) != (1, first_step, task.items.device.type):
        return 0
    state.load_state_dict(saved["state"])
    _generator(task.items.device).set_state(saved["random"])
    task.curves.update(saved["curves"])
    return saved["epoch"]
