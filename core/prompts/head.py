"""Adapters that classify the frozen model's embeddings themselves."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from core.engine import Aggregation, Batch, FrozenModel, Output
from ugprompt.prompts import Adapter

SELF_AND_NEIGHBOURS = Aggregation("sum", own_weight=1.0)
# The logit of a class that had no labelled item. It is finite so that losses stay so.
UNSEEN = -1e4


def neighbourhood_sums(nodes: Tensor, batch: Batch) -> Tensor:
    """GraphPrompt's readout of a node: the sum over its 1-hop subgraph."""
    return batch.adjacency(SELF_AND_NEIGHBOURS) @ nodes


def class_means(embedding: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """[C, h], and which classes have an item."""
    embedding, labels = embedding[labels >= 0], labels[labels >= 0]
    members = (labels == torch.arange(classes, device=labels.device)[:, None]).float()
    counts = members.sum(1, keepdim=True)
    return members @ embedding / counts.clamp(min=1), counts[:, 0] > 0


class Head(Adapter):
    """Embeds each item as a vector of `width`, and turns that into `classes` logits."""

    #: Whether a node is read out with its neighbours. It then also needs a `margin` of 1.
    with_neighbours: ClassVar[bool] = False

    def __init__(self, unit: str, width: int, classes: int, **more: Any) -> None:
        super().__init__()
        self.unit, self.classes = unit, classes
        self._settings = {"unit": unit, "width": width, "classes": classes, **more}

    def settings(self) -> dict[str, Any]:
        return self._settings

    def forward(self, model: FrozenModel, batch: Batch) -> Output:
        output = self.embed(model, batch)
        return output._replace(logits=self.classify(output.embedding, output.logits))

    def embed(self, model: FrozenModel, batch: Batch) -> Output:
        return self.read_out(model.run(batch), batch)

    def read_out(self, output: Output, batch: Batch) -> Output:
        if self.unit == "graphs":
            return output
        nodes = neighbourhood_sums(output.nodes, batch) if self.with_neighbours else output.nodes
        if batch.pairs is not None:
            return Output(output.nodes, self.join(*nodes[batch.pairs]), None)
        return output._replace(embedding=nodes if batch.nodes is None else nodes[batch.nodes])

    def join(self, first: Tensor, second: Tensor) -> Tensor:
        """The embedding of a pair of nodes."""
        return first + second

    def classify(self, embedding: Tensor, own_logits: Tensor | None) -> Tensor:
        """`own_logits` are the frozen model's, if it has a head."""
        raise NotImplementedError
