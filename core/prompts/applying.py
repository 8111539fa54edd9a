"""Applies prompts, by quicker ways than their own where there are any."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from core.engine import Batch, Features, FrozenModel, Output
from core.engine.kernels import uses_kernels
from core.engine.tape import run_stages
from core.engine.tokens import AddTokens, add_own_tokens
from core.graphs.graphs import offsets
from ugprompt.prompts import Adapter, FeatureMap, InputPrompt, TokenPrompt

# On wider features, leaving the tokens' sum of low rank unevaluated saves more than kernels do.
NARROW_FEATURES = 128


def run_prompted(
    model: FrozenModel, adapter: Adapter | None, batch: Batch, x: Features | None = None
) -> Output:
    """`x` stands in for the batch's features, as a masked view does in training."""
    if adapter is not None and type(adapter) is not TokenPrompt:
        return adapter.forward(model, batch) if x is None else adapter.forward(model, batch, x)
    return model.run(batch, _prompted(adapter, model.features(batch) if x is None else x))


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
    narrow = not x.sparse and x.shape[1] <= NARROW_FEATURES
    if narrow and type(prompt) is TokenPrompt and uses_kernels(tokens := prompt.tokens):
        return Features(run_stages([AddTokens.to(x, None)], tokens, None))
    return x if prompt is None else prompt.prompt(x)
