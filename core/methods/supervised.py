"""What the methods that need labels share."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from core.engine import Adam, Batch
from core.methods.loop import fit
from core.methods.task import Result, Task, TrainingSettings
from core.prompts import Adapter, InputPrompt
from core.prompts.applying import run_prompted

Loss = Callable[[Batch, Tensor], Tensor]


def labels_of(task: Task) -> Tensor:
    assert task.labels is not None
    return task.labels


def labelled(task: Task) -> np.ndarray:
    """The positions of the items that have a label."""
    known = labels_of(task).cpu().numpy() >= 0
    return np.flatnonzero(known.reshape(len(known), -1).any(axis=1))


def minimize(
    task: Task, settings: TrainingSettings, adapter: Adapter, loss: Loss, fixed: bool = False
) -> Result:
    """Trains the adapter on the labelled items alone."""
    optimizer = Adam(adapter.parameters(), settings.learning_rate, settings.weight_decay)

    def step(batch: Batch, positions: Tensor) -> dict[str, Tensor]:
        value = loss(batch, positions)
        optimizer.minimize(value)
        return {"total": value}

    chosen, state = labelled(task), nn.ModuleList([adapter, optimizer])
    fit(task, step, state, settings.epochs, settings.batch_size, chosen=chosen, fixed_shapes=fixed)
    reason = f"Trained on {len(chosen):,} labelled items. This method does not check that it helps."
    return Result(adapter, reason)


def tune_prompt(task: Task, settings: TrainingSettings, prompt: Adapter) -> Result:
    """Trains a prompt through the frozen model and its own head."""
    model, labels = task.model, labels_of(task)

    def loss(batch: Batch, positions: Tensor) -> Tensor:
        logits, truth = run_prompted(model, prompt, batch).logits, labels[positions]
        if not model.independent:
            return F.cross_entropy(logits, truth)
        each = F.binary_cross_entropy_with_logits(logits, truth.float(), reduction="none")
        return torch.where(truth >= 0, each, 0).sum() / (truth >= 0).sum()

    fixed = isinstance(prompt, InputPrompt) and model.reach is not None
    return minimize(task, settings, prompt.to(model.device), loss, fixed)
