"""Fine-tunes the head alone. The change is stored as the adapter, and the model stays as it is."""

from core.methods.heads import (
    HeadSettings,
    check_classes,
    embed,
    make_head,
    new_class_names,
    tune_head,
)
from core.methods.task import Method, Result, Task
from core.prompts.linear_head import LinearHead


def train(task: Task, settings: HeadSettings) -> Result:
    names = new_class_names(task, settings)
    head = make_head(task, LinearHead, names, names is None)
    return tune_head(task, settings, head, embed(task, head))


HEAD_TUNING = Method(
    "Fine-tunes a linear head on the frozen embeddings, from the model's own if it has one.",
    HeadSettings,
    train,
    labels="required",
    needs_head=False,
    check=check_classes,
)
