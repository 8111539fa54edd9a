"""GraphPrompt's few-shot step: a readout prompt, and prototypes from the labelled items alone."""

from dataclasses import replace

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from core.engine import Batch
from core.methods import heads
from core.methods.supervised import labels_of, minimize
from core.methods.task import Method, Result, Task
from core.prompts.prototypes import LayerPrototypes, Prototypes


class GraphPromptSettings(heads.HeadSettings):
    temperature: float = Field(0.1, ge=0.001, le=100, description="Divides the cosines.")


class GraphPromptPlusSettings(GraphPromptSettings):
    learning_rate: float = Field(0.001, gt=0, le=10)


def train(task: Task, settings: GraphPromptSettings) -> Result:
    names = heads.new_class_names(task, settings)
    head = heads.make_head(task, Prototypes, names, settings.temperature)
    embedded = heads.embed(task, head)
    head.remember(embedded.embedding, labels_of(task))
    return heads.tune_head(task, settings, head, embedded)


def train_plus(task: Task, settings: GraphPromptPlusSettings) -> Result:
    model, labels = task.model, labels_of(task)
    names = heads.new_class_names(task, settings)
    head = heads.make_head(task, LayerPrototypes, names, settings.temperature, model.layer_widths)

    def loss(batch: Batch, positions: Tensor) -> Tensor:
        # The prompts move the prototypes too, so each batch makes its own.
        embedding, truth = head.embed(model, batch).embedding, labels[positions]
        head.remember(embedding, truth)
        return F.cross_entropy(head.classify(embedding, None), truth)

    result = minimize(task, settings, head, loss)
    head.remember(heads.embed(task, head).embedding, labels)
    return result


GRAPHPROMPT = Method(
    "GraphPrompt: a readout prompt and class prototypes, from a few labels of any classes.",
    GraphPromptSettings,
    train,
    labels="required",
    needs_head=False,
    margin=Prototypes.margin,
    check=heads.check_classes,
)
GRAPHPROMPT_PLUS = replace(
    GRAPHPROMPT,
    summary="GraphPrompt+: GraphPrompt with one more prompt before each layer.",
    settings=GraphPromptPlusSettings,
    train=train_plus,
)
