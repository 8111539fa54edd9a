"""Rewrites a program's calls into quicker ones that give the same values."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from torch import nn

from core.engine.conversion import CONVS, fast_form, gain_and_offset
from core.engine.layers import Affine, Chain
from core.engine.messages import fuse_messages
from core.engine.pooling import MaxPool, SumPool
from core.engine.reuse import reusing
from ugprompt.program.interpreter import Call, Ref, needed_for, references

# A program's own names hold no "@", so these cannot clash with them.
BATCH = Ref("@batch")
FEATURES = Ref("@features")
POOLS = {
    "global_add_pool": SumPool(mean=False),
    "global_mean_pool": SumPool(mean=True),
    "global_max_pool": MaxPool(),
}


class _Run(NamedTuple):
    """Fast layers in a row, while more may join them."""

    layers: list[Affine]


def lower(calls: list[Call], kept: set[str]) -> list[Call]:
    """The values named in `kept` survive; others may be fused away."""
    calls = _fuse([part for call in fuse_messages(calls, kept) for part in _expand(call)], kept)
    return [
        Call(call.out, "chain", Chain(call.function.layers), (call.args[0], BATCH), {})
        if isinstance(call.function, _Run)
        else reusing(call, BATCH)
        for call in calls
    ]


def needed(calls: list[Call], wanted: set[str], given: str) -> list[Call]:
    """The calls that it takes to make `wanted`, when the value `given` is at hand."""
    return needed_for([call for call in calls if call.out != given], *wanted)


def inputs(calls: list[Call]) -> set[str]:
    return {name for call in calls for name in references(call)} - {call.out for call in calls}


def with_lazy_features(calls: list[Call], site: str) -> list[Call]:
    """Fast layers take the prompted features as they are; only others need them dense."""
    return [
        replace(call, args=(FEATURES, BATCH))
        if call.op == "chain" and call.args[0] == Ref(site)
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
        function: Any = _Run([layer]) if isinstance(layer, Affine) else layer
        yield Call(
            out, "relu" if type(layer) is nn.ReLU else type(layer).__name__, function, (value,), {}
        )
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
    """Joins each fast layer, batch norm and ReLU to the fast layers whose output only it reads."""
    readers = Counter(name for call in calls for name in references(call))
    fused: dict[str, Call] = {}
    for call in calls:
        name = call.args[0].name if len(call.args) == 1 and type(call.args[0]) is Ref else ""
        before = fused.get(name) if readers[name] == 1 and name not in kept else None
        if before and (run := _joined(before.function, call)):
            del fused[name]
            call = replace(before, out=call.out, function=run)
        fused[call.out] = call
    return list(fused.values())


def _joined(run: Any, after: Call) -> Any:
    if not isinstance(run, _Run):
        return None
    if isinstance(after.function, _Run):
        return _Run(run.layers + after.function.layers)
    *earlier, last = run.layers
    if after.op in ("relu", "Tensor.relu"):
        return _Run([*earlier, replace(last, relu=True)])
    norm = gain_and_offset(after.function)
    if norm and not last.relu and len(norm[0]) == len(last.bias):
        return _Run([*earlier, last.rescaled(*norm)])
    return None
