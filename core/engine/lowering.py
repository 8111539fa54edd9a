"""Rewrites a program's calls into quicker ones that give the same values."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torch import nn

from core.engine.fast_layers import CONVS, fast_form, gain_and_offset
from core.engine.linear import Affine
from core.engine.pooling import max_pool, mean_pool, sum_pool
from ugprompt.program.interpreter import Call, Ref, references

# A program's own names hold no "@", so these cannot clash with them.
BATCH = Ref("@batch")
FEATURES = Ref("@features")
POOLS = {"global_add_pool": sum_pool, "global_mean_pool": mean_pool, "global_max_pool": max_pool}


def lower(calls: list[Call], kept: set[str]) -> list[Call]:
    """The values named in `kept` survive; others may be fused away."""
    return _fuse([part for call in calls for part in _expand(call)], kept)


def needed(calls: list[Call], wanted: set[str], given: str | None = None) -> list[Call]:
    """The calls that it takes to make `wanted`, when the value `given` is at hand."""
    wanted, chosen = set(wanted), []
    for call in reversed(calls):
        if call.out in wanted and call.out != given:
            chosen.append(call)
            wanted |= references(call)
    return chosen[::-1]


def inputs(calls: list[Call]) -> set[str]:
    return {name for call in calls for name in references(call)} - {call.out for call in calls}


def with_lazy_features(calls: list[Call], site: str) -> list[Call]:
    """Fast layers take the prompted features as they are; only others need them dense."""
    return [
        replace(call, args=(FEATURES, BATCH))
        if isinstance(call.function, Affine) and call.args[0] == Ref(site)
        else call
        for call in calls
    ]


def _expand(call: Call) -> Iterator[Call]:
    if call.op in POOLS and call.args[1:] == (Ref("batch"), Ref("graph_count")):
        yield Call(call.out, "pool", POOLS[call.op], (call.args[0], BATCH), {})
        return
    layers = _layers(call)
    if layers is None:
        yield call
        return
    value = call.args[0]
    for position, layer in enumerate(layers, 1):
        out = call.out if position == len(layers) else f"{call.out}@{position}"
        args = (value, BATCH) if isinstance(layer, Affine) else (value,)
        yield Call(out, "relu" if type(layer) is nn.ReLU else type(layer).__name__, layer, args, {})
        value = Ref(out)


def _layers(call: Call) -> list[Any] | None:
    """The layers that the call applies in turn to its first argument, if it is that simple."""
    if not isinstance(call.function, nn.Module) or not call.args:
        return None
    first, *rest = call.args
    while rest and rest[-1] is None:
        rest.pop()
    if type(first) is not Ref or any(value is not None for value in call.kwargs.values()):
        return None
    if not rest:
        return fast_form(call.function)
    weighted = rest == [Ref("edge_index"), Ref("edge_weight")]
    if type(call.function) not in CONVS or not (weighted or rest == [Ref("edge_index")]):
        return None
    layers = CONVS[type(call.function)](call.function, weighted)
    return layers and [layers[0], *(part for layer in layers[1:] for part in fast_form(layer))]


def _fuse(calls: list[Call], kept: set[str]) -> list[Call]:
    """Folds each batch norm and ReLU into the fast layer whose output only it reads."""
    readers = Counter(name for call in calls for name in references(call))
    fused: dict[str, Call] = {}
    for call in calls:
        name = call.args[0].name if len(call.args) == 1 and type(call.args[0]) is Ref else ""
        before = fused.get(name) if readers[name] == 1 and name not in kept else None
        if before and (layer := _joined(before.function, call)):
            del fused[name]
            call = replace(before, out=call.out, function=layer)
        fused[call.out] = call
    return list(fused.values())


def _joined(layer: Any, after: Call) -> Affine | None:
    if not isinstance(layer, Affine) or layer.relu:
        return None
    if after.op == "relu":
        return replace(layer, relu=True)
    norm = gain_and_offset(after.function)
    return layer.rescaled(*norm) if norm and len(norm[0]) == len(layer.bias) else None
