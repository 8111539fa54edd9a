"""Turns a program into a list of calls, and runs it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ugprompt.errors import InputError
from ugprompt.program.functions import FACTORIES, FUNCTIONS
from ugprompt.program.layers import build_layer
from ugprompt.program.notation import Ref as Ref
from ugprompt.program.notation import decode
from ugprompt.program.schema import Program, Step

# Where and how a result is stored is the interpreter's choice, not the program's.
PLACEMENT = {"device", "inplace", "layout", "memory_format", "out", "pin_memory", "requires_grad"}

Edits = dict[str, Callable[[Tensor], Tensor]]


@dataclass(frozen=True, slots=True)
class Call:
    """out = function(*args, **kwargs). For a layer, `op` is its class's name."""

    out: str
    op: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def _call(
    step: Step, layers: dict[str, nn.Module], weights: dict[str, Tensor], device: torch.device | str
) -> Call:
    args = tuple(decode(step.args, weights))
    kwargs = {key: decode(value, weights) for key, value in step.kwargs.items()}
    if step.op in layers:
        return Call(step.out, type(layers[step.op]).__name__, layers[step.op], args, kwargs)
    if step.op not in FUNCTIONS:
        raise InputError(f"The operation {step.op} is not a listed one.", "unlisted_operation")
    if placing := kwargs.keys() & PLACEMENT:
        raise InputError(f"{step.op} cannot take `{placing.pop()}`.", "unlisted_operation")
    if step.op in FACTORIES:
        kwargs["device"] = device
    return Call(step.out, step.op, FUNCTIONS[step.op], args, kwargs)


def build_calls(
    program: Program, weights: dict[str, Tensor], device: torch.device | str
) -> list[Call]:
    weights = {key: value.to(device, copy=True) for key, value in weights.items()}
    layers = {name: build_layer(layer, weights, name) for name, layer in program.layers.items()}
    return [_call(step, layers, weights, device) for step in program.steps]


def _names(value: Any) -> Iterator[str]:
    if type(value) is Ref:
        yield value.name
    elif type(value) in (list, tuple):
        for item in value:
            yield from _names(item)
    elif type(value) is slice:
        yield from _names([value.start, value.stop, value.step])


def references(call: Call) -> set[str]:
    return set(_names([call.args, list(call.kwargs.values())]))


def needed_for(calls: list[Call], *names: str) -> list[Call]:
    """The calls that the named values come from."""
    wanted, kept = set(names), []
    for call in reversed(calls):
        if call.out in wanted:
            wanted |= references(call)
            kept.append(call)
    return kept[::-1]


def reached(calls: list[Call], sources: Iterable[str], without: str | None = None) -> set[str]:
    """The values that depend on the sources other than through `without`."""
    names = set(sources) - {without}
    for call in calls:
        if call.out != without and not names.isdisjoint(references(call)):
            names.add(call.out)
    return names


def _resolve(value: Any, values: dict[str, Any]) -> Any:
    kind = type(value)
    if kind is Ref:
        return values[value.name]
    if kind is list or kind is tuple:
        return kind([_resolve(item, values) for item in value])
    if kind is slice:
        return slice(*_resolve([value.start, value.stop, value.step], values))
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
