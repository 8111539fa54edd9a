"""Turns a program into a list of calls, and runs it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ugprompt.program.functions import FUNCTIONS
from ugprompt.program.layers import LAYERS
from ugprompt.program.schema import Layer, Program

Edits = dict[str, Callable[[Tensor], Tensor]]


@dataclass(frozen=True, slots=True)
class Ref:
    name: str


@dataclass(frozen=True, slots=True)
class Call:
    """out = function(*args, **kwargs). For a layer, `op` is its class's name."""

    out: str
    op: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if isinstance(value, dict):
        return Ref(value["ref"]) if "ref" in value else _construct(Layer(**value["layer"]))
    return value


def _construct(layer: Layer) -> nn.Module:
    return LAYERS[layer.type](**{key: _decode(value) for key, value in layer.arguments.items()})


def build_calls(
    program: Program, weights: dict[str, Tensor], device: torch.device | str
) -> list[Call]:
    with torch.random.fork_rng(devices=[]):
        layers = {name: _construct(layer) for name, layer in program.layers.items()}
    holder = nn.ModuleDict(layers)
    holder.load_state_dict(weights)
    holder.to(device).eval().requires_grad_(False)
    return [
        Call(
            step.out,
            program.layers[step.op].type if step.op in layers else step.op,
            layers[step.op] if step.op in layers else FUNCTIONS[step.op],
            tuple(_decode(step.args)),
            {key: _decode(value) for key, value in step.kwargs.items()},
        )
        for step in program.steps
    ]


def _names(value: Any) -> Iterator[str]:
    if type(value) is Ref:
        yield value.name
    elif type(value) in (list, tuple):
        for item in value:
            yield from _names(item)


def references(call: Call) -> set[str]:
    return set(_names([call.args, list(call.kwargs.values())]))


def _resolve(value: Any, values: dict[str, Any]) -> Any:
    kind = type(value)
    if kind is Ref:
        return values[value.name]
    if kind is list or kind is tuple:
        return kind([_resolve(item, values) for item in value])
    return value


def execute(
    calls: list[Call], values: dict[str, Any], edits: Edits | None = None
) -> dict[str, Any]:
    """Adds each call's result to `values`. An edit replaces a value as it is made."""
    for call in calls:
        args = [values[a.name] if type(a) is Ref else _resolve(a, values) for a in call.args]
        if call.kwargs:
            result = call.function(
                *args, **{k: _resolve(v, values) for k, v in call.kwargs.items()}
            )
        else:
            result = call.function(*args)
        values[call.out] = edits[call.out](result) if edits and call.out in edits else result
    return values
