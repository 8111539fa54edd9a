"""GPF and GPF-plus (Fang and others, 2023): feature prompts trained on labels."""

from pydantic import Field

from core.methods.supervised import tune_prompt
from core.methods.task import Method, Result, Task, TrainingSettings
from core.prompts import TokenPrompt
from ugprompt.prompts.offset import OffsetPrompt


class GpfPlusSettings(TrainingSettings):
    tokens: int = Field(20, ge=1, le=1024)


def train(task: Task, settings: TrainingSettings) -> Result:
    return tune_prompt(task, settings, OffsetPrompt(task.model.prompt_width))


def train_plus(task: Task, settings: GpfPlusSettings) -> Result:
    return tune_prompt(task, settings, TokenPrompt(task.model.prompt_width, settings.tokens))


GPF = Method(
    "GPF: one learned vector is added to the features of every node.",
    TrainingSettings,
    train,
    labels="required",
    independent_labels=True,
)
GPF_PLUS = Method(
    "GPF-plus: each node's features get their own mix of learned tokens.",
    GpfPlusSettings,
    train_plus,
    labels="required",
    independent_labels=True,
)
