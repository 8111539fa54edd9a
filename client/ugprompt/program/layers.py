"""The layers that a program may hold: those that the engine has a faster way to run.

Every other module is recorded as the functions that it calls.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric import nn as gnn

from ugprompt.errors import InputError
from ugprompt.program.schema import Layer

_CONV = ("in_channels", "out_channels", "bias")
_ATTENTION = ("heads", "concat", "negative_slope", "add_self_loops", "edge_dim", "fill_value")

# Each class with the constructor arguments that a program may set.
LAYERS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "Linear": (nn.Linear, ("in_features", "out_features", "bias")),
    "BatchNorm1d": (nn.BatchNorm1d, ("num_features", "eps", "affine")),
    "LayerNorm": (nn.LayerNorm, ("normalized_shape", "eps", "elementwise_affine", "bias")),
    "GCNConv": (gnn.GCNConv, (*_CONV, "improved", "add_self_loops", "normalize")),
    "GATConv": (gnn.GATConv, (*_CONV, *_ATTENTION, "residual")),
    "SAGEConv": (gnn.SAGEConv, (*_CONV, "aggr", "normalize", "root_weight", "project")),
    "GraphConv": (gnn.GraphConv, (*_CONV, "aggr")),
    "GINConv": (gnn.GINConv, ("aggr",)),
}
# These appear only among the `parts` of a GINConv.
ACTIVATIONS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "ReLU": (nn.ReLU, ()),
    "LeakyReLU": (nn.LeakyReLU, ("negative_slope",)),
    "ELU": (nn.ELU, ("alpha",)),
    "GELU": (nn.GELU, ("approximate",)),
    "SELU": (nn.SELU, ()),
    "SiLU": (nn.SiLU, ()),
    "Tanh": (nn.Tanh, ()),
}
PARTS = ACTIVATIONS | {name: LAYERS[name] for name in ("Linear", "BatchNorm1d", "LayerNorm")}
# PyG turns a string into whichever class has that name, so only these reach a constructor.
_WORDS = ("add", "sum", "mean", "max", "min", "none", "tanh")


def _construct(layer: Layer, table: dict[str, tuple[Any, tuple[str, ...]]]) -> nn.Module:
    if layer.type not in table:
        raise InputError(f"The layer {layer.type} is not a listed one.", "unlisted_operation")
    kind, allowed = table[layer.type]
    for name, value in layer.arguments.items():
        if name not in allowed or (isinstance(value, str) and value not in _WORDS):
            raise InputError(f"{layer.type} cannot take {name}={value!r}.", "unlisted_operation")
    parts = [_construct(part, PARTS) for part in layer.parts]
    return kind(nn.Sequential(*parts), **layer.arguments) if parts else kind(**layer.arguments)


def build_layer(layer: Layer, weights: dict[str, Tensor], name: str) -> nn.Module:
    """The frozen layer around the weights under `name`, which must fit it exactly."""
    prefix = f"{name}."
    own = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
    try:
        # On the meta device no argument, however large, allocates memory or draws random numbers.
        with torch.device("meta"):
            module = _construct(layer, LAYERS)
        shapes = {key: value.shape for key, value in module.state_dict().items()}
    except InputError:
        raise
    except Exception as error:  # constructors check their arguments in their own ways
        raise InputError(f"{name} cannot be built: {error}", "invalid_program") from None
    for key in sorted(shapes.keys() | own.keys()):
        if key not in own or key not in shapes:
            fault = "is left over" if key in own else "is missing"
            raise InputError(f"The key {name}.{key} {fault}.", "checkpoint_mismatch")
        if own[key].shape != shapes[key]:
            raise InputError(
                f"{name}.{key} has the shape {list(own[key].shape)}, not {list(shapes[key])}.",
                "checkpoint_mismatch",
            )
    module.requires_grad_(False).load_state_dict(own, assign=True)
    return module.eval()
