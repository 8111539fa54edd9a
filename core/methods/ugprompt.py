"""UGPrompt, as in "Unsupervised Prompting for Graph Neural Networks"."""

from typing import Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from core.engine import Adam, Batch, NodeItems
from core.methods.loop import Losses, fit
from core.methods.objective import Objective
from core.methods.passes import prompted_pass
from core.methods.task import Method, Result, Task, TrainingSettings
from core.methods.thresholds import ClassWiseThreshold, FixedThreshold
from core.methods.views import Augmentation, WeakViews, view
from core.prompts import Adapter, InputPrompt, TokenPrompt
from core.prompts.token_graph import MAX_TOKENS, TokenGraph


class UGPromptSettings(TrainingSettings):
    prompt: Literal["tokens", "token_graph"] = Field(
        "tokens", description="Eq. 1, or All-in-One's graph of tokens (A.4.5)."
    )
    tokens: int = Field(20, ge=1, le=1024)
    augmentation: Augmentation = Field("features", description="What masks hide.")
    weak_mask: float = Field(0.1, ge=0, lt=1, description="For the view that gives pseudo-labels.")
    strong_mask: float = Field(0.3, ge=0, lt=1, description="For the view that is prompted.")
    threshold: float = Field(0.7, ge=0, le=1, description="The confidence of a pseudo-label.")
    class_wise_threshold: bool = Field(False, description="Lower it for rare classes (FlexMatch).")
    diversity_weight: float = Field(1.0, ge=0, le=1000)
    adversarial_weight: float = Field(0.5, ge=0, le=1000)
    unlabeled_weight: float = Field(1.0, ge=0, le=1000, description="Counts only with labels.")

    @model_validator(mode="after")
    def _check_token_graph(self) -> Self:
        if self.prompt == "token_graph" and self.tokens > MAX_TOKENS:
            raise ValueError(f"a token graph takes at most {MAX_TOKENS} tokens")
        return self


class Trainer(nn.Module):
    """One step of Algorithm 1."""

    def __init__(self, task: Task, settings: UGPromptSettings, prompt: Adapter) -> None:
        super().__init__()
        model, rate = task.model, settings.learning_rate
        self.model, self.labels, self.settings = model, task.labels, settings
        self.prompt = prompt.to(model.device)
        self.weak = WeakViews(task, settings.augmentation, settings.weak_mask, settings.epochs)
        self.optimizer = Adam(prompt.parameters(), rate, settings.weight_decay)
        self.confident: FixedThreshold | ClassWiseThreshold = FixedThreshold(settings.threshold)
        if settings.class_wise_threshold:
            shape = len(task.items), model.program.classes or 0
            self.confident = ClassWiseThreshold(settings.threshold, *shape).to(model.device)
        weights = settings.diversity_weight, settings.adversarial_weight
        self.objective = Objective(model.embedding_width, rate, *weights, model.device)
        # Of the pseudo-labels (Eq. 3), and of the true ones if there are any (Eq. 8).
        self._weights = np.array([1.0] if task.labels is None else [settings.unlabeled_weight, 1.0])

    def step(self, batch: Batch, positions: Tensor) -> Losses:
        weak_embedding, confidence, pseudo_labels = self.weak[positions]
        confident = self.confident.forward(confidence, pseudo_labels, positions)
        labels = torch.where(confident, pseudo_labels, -1)[None]
        if self.labels is not None:
            labels = torch.cat([labels, self.labels[positions][None]])
        strong_view = view(self.model, batch, self.settings.augmentation, self.settings.strong_mask)
        strong = prompted_pass(self.model, self.prompt, *strong_view)
        descent = self.objective.forward(strong, weak_embedding, labels, self._weights)
        self.optimizer.step(strong.backward(descent.of_embedding, descent.of_logits))
        return descent.losses


def fit_prompt(task: Task, settings: UGPromptSettings, prompt: Adapter) -> None:
    trainer = Trainer(task, settings, prompt)
    simple = isinstance(prompt, InputPrompt) and settings.augmentation == "features"
    fixed = simple and task.model.reach is not None
    with trainer.weak.running_ahead():
        fit(
            task,
            trainer.step,
            trainer,
            settings.epochs,
            settings.batch_size,
            before_epoch=trainer.weak.draw,
            fixed_shapes=fixed,
        )


def train(task: Task, settings: UGPromptSettings) -> Result:
    kind = TokenGraph if settings.prompt == "token_graph" else TokenPrompt
    prompt = kind(task.model.prompt_width, settings.tokens)
    if prompt.margin and isinstance(task.items, NodeItems):
        task.items = NodeItems(task.graphs, task.model, prompt.margin)
    fit_prompt(task, settings, prompt)
    return Result(
        prompt, "The prompt was trained as asked. This method does not check that it helps."
    )


UGPROMPT = Method(
    "UGPrompt as published: consistency training of a token prompt, with no guard against harm.",
    UGPromptSettings,
    train,
)
