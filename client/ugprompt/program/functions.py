"""The functions that a program may call."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch_geometric import nn as gnn

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    **{name: getattr(F, name) for name in ("elu", "gelu", "leaky_relu", "selu", "silu")},
    "global_mean_pool": gnn.global_mean_pool,
    "global_add_pool": gnn.global_add_pool,
    "global_max_pool": gnn.global_max_pool,
}
