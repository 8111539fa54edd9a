"""A classifier that is stages from end to end, so that tokens train without autograd."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from core.engine.batch import Batch
from core.engine.layers import Chain
from core.engine.lowering import FEATURES
from core.engine.products import Array, Weight, product
from core.engine.sparse import Pattern, SparseMatrix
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
    """Convs, a pool unless it classifies nodes, and a head."""

    def __init__(self, convs: Chain, pools: list[Stage], head: Chain) -> None:
        self._convs, self._pools, self._head = convs, pools, head.stages
        if head.out_width == 1:  # one logit z stands for (0, z)
            self._head = [*head.stages, Project(Weight(torch.tensor([[0.0, 1.0]])))]

    @classmethod
    def of(cls, calls: list[Call], marks: Marks) -> Self | None:
        if [call.op for call in calls] != ["chain", *["pool"] * bool(marks.pooled), "chain"]:
            return None
        made = [FEATURES, *(Ref(call.out) for call in calls)]
        in_a_row = [call.args[0] for call in calls] == made[:-1]
        if not in_a_row or made[-2:] != [Ref(marks.pooled or marks.nodes), Ref(marks.logits or "")]:
            return None
        parts: list[Any] = [call.function for call in calls]
        return cls(parts[0], parts[1:-1], parts[-1])

    def run(self, tokens: Tensor, batch: Batch, x: Features) -> Pass:
        """Sparse features must have no gain or offset."""
        weight, stages = self._convs.split(x.sparse)
        prompt = AddTokens.to(x, weight)
        body = Tape([prompt, *stages, *self._pools], tokens.detach().numpy(), batch)
        picks = [] if self._pools or batch.nodes is None else [_Pick(batch.nodes, len(body.out))]
        embedding, logits = Tape(picks, body.out, batch), Tape(self._head + picks, body.out, batch)

        def backward(of_embedding: Tensor, of_logits: Tensor) -> list[Tensor]:
            gradient = logits.backward(of_logits.numpy())
            gradient += embedding.backward(of_embedding.numpy())
            return [torch.from_numpy(body.backward(gradient))]

        return Pass(torch.from_numpy(embedding.out), torch.from_numpy(logits.out), backward)


class _Pick:
    """x -> x[rows]"""

    def __init__(self, rows: Tensor, size: int) -> None:
        starts = torch.arange(len(rows) + 1, dtype=torch.int32)
        self._matrix = SparseMatrix(Pattern(starts, rows.int(), size), torch.ones(len(rows)))

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Any]:
        return product(self._matrix, x), None

    def backward(self, gradient: Array, kept: Any) -> Array:
        return product(self._matrix.transposed, gradient)
