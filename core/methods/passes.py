"""Runs a prompt and the frozen model so that the prompt can be trained."""

from collections.abc import Sequence

import torch
from torch import Tensor

from core.engine import Batch, Features, FrozenModel
from core.engine.kernels import uses_kernels
from core.engine.line import Pass
from core.prompts import Adapter, TokenPrompt
from core.prompts.applying import run_prompted


def prompted_pass(model: FrozenModel, prompt: Adapter, batch: Batch, x: Features) -> Pass:
    """On small batches autograd takes longer than the sums, so it is left out where it can be."""
    plain = not x.sparse or (x.gain is None and x.offset is None)
    if model.line and plain and type(prompt) is TokenPrompt and uses_kernels(prompt.tokens):
        return model.line.run(prompt.tokens, batch, x)
    _, embedding, logits = run_prompted(model, prompt, batch, x)

    def backward(*gradients: Tensor) -> Sequence[Tensor]:
        outputs, parameters = (embedding, logits), list(prompt.parameters())
        return torch.autograd.grad(outputs, parameters, gradients, materialize_grads=True)

    return Pass(embedding.detach(), logits.detach(), backward)
