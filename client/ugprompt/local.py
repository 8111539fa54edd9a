"""Applies a downloaded prompt without the service, for a model that is served elsewhere."""

import copy
from pathlib import Path
from typing import Any, cast

from safetensors import SafetensorError
from torch import Tensor, nn

from ugprompt.errors import InputError
from ugprompt.prompts import INPUT_PROMPTS, Features, InputPrompt
from ugprompt.prompts.files import read_adapter
from ugprompt.uploads import File


class LocalPrompt(nn.Module):
    """Takes PyG `Data`, a `Batch` or a tensor of node features, and gives a prompted copy.

    It expects what the model's layers get: features after any scaler, and where x is categorical
    the output of the embedding layer.
    """

    def __init__(self, file: File) -> None:
        super().__init__()
        try:
            self.adapter = cast(InputPrompt, read_adapter(Path(file), INPUT_PROMPTS))
        except (SafetensorError, KeyError, TypeError):
            raise InputError(f"{file} is not a prompt. Get one with `download_prompt`.") from None

    def forward(self, data: Any) -> Any:
        if isinstance(data, Tensor):
            return self._prompt(data)
        prompted = copy.copy(data)
        prompted.x = self._prompt(data.x)
        return prompted

    def _prompt(self, x: Tensor) -> Tensor:
        width = self.adapter.settings().get("width", x.shape[-1])  # the identity fits any
        if x.dim() != 2 or x.shape[1] != width:
            raise InputError(
                f"The prompt takes {width} features a node, but x has the shape {list(x.shape)}. "
                "If the model embeds x first, apply the prompt to the embedding layer's output."
            )
        prompted = self.adapter.to(x.device).prompt(Features(x.to_dense().float())).dense()
        return prompted.to(x.dtype) if x.is_floating_point() else prompted
