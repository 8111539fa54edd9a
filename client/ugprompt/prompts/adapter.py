"""What a job stores. The API calls every adapter a prompt."""

from typing import Any, ClassVar

from torch import nn

from ugprompt.prompts.features import Features


class Adapter(nn.Module):
    """forward(model, batch, x) gives the frozen model's output, adapted.

    `x` stands in for the batch's features at the prompt site, as a masked view does in training.
    """

    kind: ClassVar[str]
    #: Hops of neighbours that it reads beyond those that the model reads.
    margin: ClassVar[int] = 0
    #: Set where a graph classifier scores nodes or edges through subgraphs of this radius.
    hops: int | None = None
    #: Set where the adapter brings classes of its own.
    class_names: list[str] | None = None

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON values."""
        return {}


class InputPrompt(Adapter):
    """Changes each node's features and nothing else, so it works in front of any server."""

    def prompt(self, x: Features) -> Features:
        raise NotImplementedError

    def forward(self, model: Any, batch: Any, x: Features | None = None) -> Any:
        return model.run(batch, self.prompt(model.features(batch) if x is None else x))


class Identity(InputPrompt):
    """What a job stores when it has found nothing to repair."""

    kind = "identity"

    def prompt(self, x: Features) -> Features:
        return x
