"""Every kind of adapter. Those that change only the input are in `ugprompt.prompts`."""

from pathlib import Path

import torch

from core.prompts.cluster_head import ClusterHead
from core.prompts.linear_head import LinearHead
from core.prompts.link_head import LinkHead
from core.prompts.prototypes import LayerPrototypes, Prototypes
from core.prompts.token_graph import TokenGraph
from ugprompt.prompts import INPUT_PROMPTS, Adapter, Identity, InputPrompt, TokenPrompt
from ugprompt.prompts.files import read_adapter, save_adapter

ADAPTERS: list[type[Adapter]] = [
    *INPUT_PROMPTS,
    TokenGraph,
    Prototypes,
    LayerPrototypes,
    ClusterHead,
    LinearHead,
    LinkHead,
]


def load_adapter(path: Path, device: torch.device | str = "cpu") -> Adapter:
    return read_adapter(path, ADAPTERS).to(device)


__all__ = [
    "ADAPTERS",
    "Adapter",
    "Identity",
    "InputPrompt",
    "TokenPrompt",
    "load_adapter",
    "save_adapter",
]
