"""Applies each request's own prompt to its rows of one batch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from core.engine import Features
from core.engine.tape import uses_kernels
from core.engine.tokens import add_own_tokens
from core.graphs.graphs import offsets
from ugprompt.prompts import FeatureMap, InputPrompt, TokenPrompt


def prompt_together(prompts: Sequence[Any], x: Features, sizes: list[int]) -> Features:
    """A prompt may be None. The usual kinds are stacked, as a call for each costs most."""
    if all(prompt is prompts[0] for prompt in prompts):
        return _prompted(prompts[0], x)
    kinds, dense = set(map(type, prompts)), x.dense()
    if kinds == {TokenPrompt} and uses_kernels(dense):
        tokens = [prompt.tokens for prompt in prompts]
        if len({each.shape for each in tokens}) == 1:
            arrays = dense.contiguous().numpy(), offsets(sizes), torch.stack(tokens).numpy()
            return Features(torch.from_numpy(add_own_tokens(*arrays)))
    if kinds == {FeatureMap} and not any(prompt.columns.numel() for prompt in prompts):
        owner = torch.repeat_interleave(torch.tensor(sizes, device=dense.device))
        gain, offset = [prompt.gain for prompt in prompts], [prompt.offset for prompt in prompts]
        return Features(dense * _by_row(gain, owner) + _by_row(offset, owner))
    own = zip(prompts, dense.split(sizes), strict=True)
    return Features(torch.cat([_prompted(prompt, Features(rows)).dense() for prompt, rows in own]))


def _by_row(vectors: list[Tensor], owner: Tensor) -> Tensor:
    return torch.stack(vectors).index_select(0, owner)


def _prompted(prompt: InputPrompt | None, x: Features) -> Features:
    return x if prompt is None else prompt.prompt(x)
