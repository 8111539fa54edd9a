"""Describes a live layer in the terms of the layer table, if it can be."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError
from torch import Tensor, nn
from torch_geometric import nn as gnn

from ugprompt.errors import InputError
from ugprompt.program.layers import LAYERS, PARTS, build_layer
from ugprompt.program.schema import Layer

_NAMES = {kind: name for name, (kind, _) in (LAYERS | PARTS).items()} | {gnn.Linear: "Linear"}
_INPUT_WEIGHTS = ("weight", "lin.weight", "lin_l.weight", "lin_rel.weight")


def portable(tensor: Tensor) -> Tensor:
    """A copy as the server would hold it."""
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() else tensor).clone()


def describe(module: nn.Module) -> Layer:
    """Raises KeyError or ValidationError for what the table cannot express."""
    name = _NAMES[type(module)]
    state = module.state_dict()
    # Lazy layers keep -1 as their width, so the weights have the say.
    shape = next((state[key].shape for key in _INPUT_WEIGHTS if key in state), (None,))
    derived: dict[str, Any] = {
        "bias": any(key in state for key in ("bias", "lin_l.bias", "lin_rel.bias")),
        "in_channels": shape[-1],
        "in_features": shape[-1],
        "out_features": shape[0],
        "normalized_shape": getattr(module, "normalized_shape", (None,))[-1],
    }
    arguments = {
        key: derived[key] if key in derived else getattr(module, key)
        for key in (LAYERS | PARTS)[name][1]
    }
    return Layer(type=name, arguments=arguments, parts=[describe(part) for part in _parts(module)])


def _parts(module: Any) -> list[nn.Module]:
    return list(_flattened(module.nn)) if type(module) is gnn.GINConv else []


def _flattened(module: Any) -> Iterator[nn.Module]:
    if type(module) is nn.Sequential:
        for part in module:
            yield from _flattened(part)
    elif type(module) is gnn.MLP:
        for linear, norm in zip(module.lins, module.norms, strict=False):
            pair = (module.act, norm) if module.act_first else (norm, module.act)
            for part in (linear, *pair):
                yield from _flattened(part)
        yield from module.lins[len(module.norms) :]
    elif type(module) is gnn.BatchNorm:
        yield module.module
    elif module is not None and type(module) not in (nn.Dropout, nn.Identity):
        yield module


def _is_altered(module: nn.Module) -> bool:
    """Hooks and patched methods may act only on some inputs, where no comparison would see them."""
    return any(
        (key.endswith("hooks") and "forward" in key and value) or key in ("forward", "message")
        for part in module.modules()
        for key, value in vars(part).items()
    )


def rebuilt(module: nn.Module) -> nn.Module | None:
    """A copy made from the layer's description, as the server will make it."""
    if _NAMES.get(type(module)) not in LAYERS or _is_altered(module):
        return None
    state = module.state_dict()
    if parts := _parts(module):
        state = {"eps": module.eps, **nn.Sequential(*parts).state_dict(prefix="nn.")}
    weights = {f"layer.{key}": portable(value) for key, value in state.items()}
    try:
        return build_layer(describe(module), weights, "layer")
    except (KeyError, ValidationError, InputError):
        return None
