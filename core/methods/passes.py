"""Runs a prompt and the frozen model so that the prompt can be trained."""

from collections.abc import Sequence

import torch
from torch import Tensor

from core.engine import Batch, Features, FrozenModel, Output
from core.engine.line import Pass
from core.engine.tape import run_stages, uses_kernels
from core.engine.tokens import AddTokens
from core.prompts import Adapter, TokenPrompt


def prompted_pass(model: FrozenModel, prompt: Adapter, batch: Batch, x: Features) -> Pass:
    """On small batches autograd takes longer than the sums, so it is left out where it can be."""
    if type(prompt) is TokenPrompt and uses_kernels(prompt.tokens):
        if model.line and (not x.sparse or (x.gain is None and x.offset is None)):
            return model.line.run(prompt.tokens, batch, x)
        if not x.sparse and x.shape[1] <= model.embedding_width:  # or else low rank saves more
            prompted = run_stages([AddTokens(x.dense().numpy(), None)], prompt.tokens, batch)
            return _by_autograd(prompt, model.run(batch, Features(prompted)))
    return _by_autograd(prompt, prompt.forward(model, batch, x))


def _by_autograd(prompt: Adapter, output: Output) -> Pass:
    def backward(*gradients: Tensor) -> Sequence[Tensor]:
        parameters = list(prompt.parameters())
        return torch.autograd.grad(output[1:], parameters, gradients, materialize_grads=True)

    return Pass(output.embedding.detach(), output.logits.detach(), backward)
