"""All-in-One (Sun and others, 2023), without its meta-learning, as UGPrompt compares with it."""

from pydantic import Field

from core.methods.supervised import tune_prompt
from core.methods.task import Method, Result, Task, TrainingSettings
from core.prompts.token_graph import MAX_TOKENS, TokenGraph


class AllInOneSettings(TrainingSettings):
    tokens: int = Field(10, ge=1, le=MAX_TOKENS, description="The nodes that join each graph.")


def train(task: Task, settings: AllInOneSettings) -> Result:
    return tune_prompt(task, settings, TokenGraph(task.model.prompt_width, settings.tokens))


ALL_IN_ONE = Method(
    "All-in-One: a small learned graph of tokens joins each input graph.",
    AllInOneSettings,
    train,
    labels="required",
    independent_labels=True,
    margin=TokenGraph.margin,
)
