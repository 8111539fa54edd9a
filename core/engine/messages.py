"""Finds message passing among a recorded layer's calls, and gives it to the edge kernels.

A layer gathers node rows for each edge, works on those [edges, width] tensors, and sums them up.
The call that sums is replaced by one that starts from the node rows.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from core.engine import edge_operations as operations
from core.engine.edge_operations import UnfitError
from ugprompt.program.interpreter import Call, Ref, execute, references

# The leading parameters of each function that a pattern holds, with their defaults.
_PARAMETERS: dict[str, dict[str, Any]] = {
    "add": {"input": None, "other": None},
    "mul": {"input": None, "other": None},
    "relu": {"input": None},
    "leaky_relu": {"input": None, "negative_slope": 0.01},
    "sum": {"input": None, "dim": None},
    "getitem": {"input": None, "index": None},
    "index_select": {"input": None, "dim": None, "index": None},
    "pyg.scatter": {"src": None, "index": None, "dim": 0, "dim_size": None, "reduce": "sum"},
    "pyg.softmax": {"src": None, "index": None, "ptr": None, "num_nodes": None, "dim": 0},
}
Match = tuple[Callable[..., Tensor], tuple[Any, ...]]


@dataclass(frozen=True)
class _Fused:
    """Where the operation cannot take its arguments, the recorded calls run in its place."""

    operation: Callable[..., Tensor]
    recorded: list[Call]
    #: Whether the calls name the rows' dimension as -2, which it is only in a matrix.
    needs_matrix: bool

    def __call__(self, /, *args: Any, **inputs: Any) -> Tensor:
        if not self.needs_matrix or getattr(args[0], "ndim", None) == 2:
            with suppress(UnfitError):
                return self.operation(*args)
        return execute(self.recorded, inputs)[self.recorded[-1].out]


def fuse_messages(calls: list[Call], kept: set[str]) -> list[Call]:
    """Calls that nothing reads any more are left in. No pattern looks through a `kept` value."""
    makers = {call.out: call for call in calls if call.out not in kept}
    return [_fused(call, makers) or call for call in calls]


def _fused(call: Call, makers: dict[str, Call]) -> Call | None:
    for pattern in (_Search.send, _Search.dots, _Search.scores, _Search.softmax):
        search = _Search(makers, call)
        if match := pattern(search):
            operation, args = match
            inputs = references(replace(call, args=args, kwargs={}))
            fused = _Fused(operation, _from(inputs, call, makers), -2 in search.dims)
            return Call(call.out, "messages", fused, args, {name: Ref(name) for name in inputs})
    return None


def _from(inputs: set[str], call: Call, makers: dict[str, Call]) -> list[Call]:
    """The few calls that lead from the inputs to this one."""
    between = sorted(references(call) - inputs)
    return [*(part for name in between for part in _from(inputs, makers[name], makers)), call]


def _arguments(call: Call | None, op: str) -> list[Any] | None:
    """In order, if this is a call of `op` with no further arguments."""
    if call is None or call.op.removeprefix("Tensor.") != op:
        return None
    defaults = _PARAMETERS[op]
    if len(call.args) > len(defaults) or call.kwargs.keys() - defaults.keys():
        return None
    return list((defaults | dict(zip(defaults, call.args, strict=False)) | call.kwargs).values())


def _is(value: Any, *choices: Any) -> bool:
    return not isinstance(value, Tensor) and value in choices


class _Search:
    """Follows one call's arguments back. Each pattern gives an operation and its arguments."""

    def __init__(self, makers: dict[str, Call], call: Call) -> None:
        self._makers, self._call = makers, call
        self.dims: set[int] = set()

    def send(self) -> Match | None:
        found = _arguments(self._call, "pyg.scatter")
        if not found or not self._is_rows(found[2]) or not _is(found[4], "sum", "add", "mean"):
            return None
        value, target, _, nodes, reduce = found
        message, weight = self._either(value, "mul", self._message) or (self._message(value), None)
        operation = operations.average if reduce == "mean" else operations.send
        return message and (operation, (*message, weight, target, nodes))

    def dots(self) -> Match | None:
        pair = self._pair(self._summed(), "mul")
        return pair and (operations.dots, pair)

    def scores(self) -> Match | None:
        found = self._either(self._summed(), "mul", lambda v: self._made_by(v, "leaky_relu"))
        if not found:
            return None
        (total, slope), query = found
        with_extra = self._either(total, "add", lambda value: self._pair(value, "add"))
        pair, extra = with_extra or (self._pair(total, "add"), None)
        return pair and (operations.scores, (*pair, extra, slope, query))

    def softmax(self) -> Match | None:
        found = _arguments(self._call, "pyg.softmax")
        if not found or found[2] is not None or not self._is_rows(found[4]):
            return None
        return operations.softmax, (found[0], found[1], found[3])

    def _summed(self) -> Any:
        found = _arguments(self._call, "sum")
        return found[0] if found and _is(found[1], -1) else None

    def _message(self, value: Any) -> tuple[Any, ...] | None:
        """x, source, extra and relu."""
        relu = self._made_by(value, "relu")
        value = relu[0] if relu else value
        rows, extra = self._either(value, "add", self._gathered) or (self._gathered(value), None)
        return rows and (*rows, extra, bool(relu))

    def _pair(self, value: Any, op: str) -> tuple[Any, ...] | None:
        found = self._either(value, op, self._gathered)
        second = found and self._gathered(found[1])
        return (*found[0], *second) if found and second else None

    def _gathered(self, value: Any) -> tuple[Any, Any] | None:
        """The node values and the index."""
        if (found := self._made_by(value, "index_select")) and self._is_rows(found[1]):
            return found[0], found[2]
        if (found := self._made_by(value, "getitem")) and type(found[1]) is Ref:
            return found[0], found[1]
        return None

    def _either(self, value: Any, op: str, match: Callable[[Any], Any]) -> tuple[Any, Any] | None:
        """What `match` makes of one operand of `op`, and the other operand."""
        operands = self._made_by(value, op) or []
        for one, other in zip(operands, operands[::-1], strict=True):
            if found := match(one):
                return found, other
        return None

    def _made_by(self, value: Any, op: str) -> list[Any] | None:
        return _arguments(self._makers.get(value.name), op) if type(value) is Ref else None

    def _is_rows(self, dim: Any) -> bool:
        if fits := _is(dim, 0, -2):
            self.dims.add(dim)
        return fits
