"""Runs a prompt and the frozen model so that the prompt can be trained."""

from collections.abc import Sequence

import torch
from torch import Tensor

from core.engine import Batch, Features, FrozenModel
from core.engine.line import Pass
from core.engine.tape import uses_kernels
from core.prompts import Adapter, TokenPrompt


def prompted_pass(model: FrozenModel, prompt: Adapter, batch: Batch, x: Features) -> Pass:
    """On small batches autograd takes longer than the sums, so it is left out where it can be."""
    plain = not x.sparse or (x.gain is None and x.offset is None)
    if model.line and plain and type(prompt) is TokenPrompt and uses_kernels(prompt.tokens):
        return model.line.run(prompt.tokens, batch, x)
    outputs = prompt.forward(model, batch, x)[1:]

    def backward(*gradients: Tensor) -> Sequence[Tensor]:
        parameters = list(prompt.parameters())
        return torch.autograd.grad(outputs, parameters, gradients, materialize_grads=True)

    return Pass(outputs[0].detach(), outputs[1].detach(), backward)
