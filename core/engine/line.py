"""A graph classifier that is stages from end to end, so that tokens train without autograd."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from core.engine.batch import Batch
from core.engine.layers import Chain
from core.engine.lowering import FEATURES
from core.engine.products import Weight
from core.engine.stages import Project
from core.engine.tape import Stage, Tape
from core.engine.tokens import AddTokens
from ugprompt.program.interpreter import Call, Ref
from ugprompt.program.schema import Marks
from ugprompt.prompts import Features


class Pass(NamedTuple):
    """A prompted pass, and the way back to the prompt's parameters."""

    embedding: Tensor
    logits: Tensor
    #: From a loss's gradients in the embedding and in the logits to those in the parameters.
    backward: Callable[[Tensor, Tensor], Sequence[Tensor]]


class Line:
    def __init__(self, convs: Chain, pool: Stage, head: Chain) -> None:
        self._convs, self._pool, self._head = convs, pool, head.stages
        if head.out_width == 1:  # one logit z stands for (0, z)
            self._head = [*head.stages, Project(Weight(torch.tensor([[0.0, 1.0]])))]

    @classmethod
    def of(cls, calls: list[Call], marks: Marks) -> Self | None:
        if [call.op for call in calls] != ["chain", "pool", "chain"]:
            return None
        convs, pool, head = calls
        reads = [call.args[0] for call in calls] == [FEATURES, Ref(convs.out), Ref(pool.out)]
        if not reads or (pool.out, head.out) != (marks.pooled, marks.logits):
            return None
        return cls(*(call.function for call in calls))  # type: ignore[arg-type]

    def run(self, tokens: Tensor, batch: Batch, x: Features) -> Pass:
        """Sparse features must be plain."""
        weight, stages = self._convs.split(x.sparse)
        prompt = AddTokens(x.base if x.sparse and weight else x.dense().numpy(), weight)
        body = Tape([prompt, *stages, self._pool], tokens.detach().numpy(), batch)
        head = Tape(self._head, body.out, batch)

        def backward(of_embedding: Tensor, of_logits: Tensor) -> list[Tensor]:
            gradient = head.backward(of_logits.numpy()) + of_embedding.numpy()
            return [torch.from_numpy(body.backward(gradient))]

        return Pass(torch.from_numpy(body.out), torch.from_numpy(head.out), backward)
