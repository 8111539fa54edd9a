"""Merges runs on graphs of different sizes into calls that work for any size."""

from dataclasses import replace
from itertools import zip_longest
from typing import Any

from torch import Tensor

from ugprompt.program.functions import FUNCTIONS
from ugprompt.program.interpreter import Call, Ref, references
from ugprompt.program.probe import agree
from ugprompt.program.recorder.refusal import CannotRecord
from ugprompt.program.recorder.tracer import Trace

_POOLS = {"sum": "add", "add": "add", "mean": "mean", "max": "max"}


def merge(traces: list[Trace]) -> list[Call]:
    for calls in zip_longest(*(trace.calls for trace in traces)):
        if len({call and call.op for call in calls}) > 1:
            place = next(t.places[c.out] for t, c in zip(traces, calls, strict=True) if c)
            raise CannotRecord(
                f"it runs other operations for other graphs, near {place}. A loop over the graphs "
                "of a batch does that, and so does a branch on a size"
            )
    return _Merger(traces).merged()


class _Merger:
    def __init__(self, traces: list[Trace]) -> None:
        self.traces = traces
        self.counts = self.across("graph_count")
        # A number that varies stands for the size that was last read and varies in the same way.
        self.sizes = {self.counts: "graph_count"}
        self.constants: dict[str, Any] = {}
        self.place = ""

    def across(self, name: str) -> tuple[Any, ...]:
        return tuple(trace.values[name] for trace in self.traces)

    def merged(self) -> list[Call]:
        merged = []
        for calls in zip(*(trace.calls for trace in self.traces), strict=True):
            call, results = calls[0], self.across(calls[0].out)
            self.place = self.traces[0].places[call.out]
            if call.op == "item":
                self.check_is_graph_count(results)
                continue
            args = self.argument([one.args for one in calls])
            kwargs = {key: self.argument([c.kwargs.get(key) for c in calls]) for key in call.kwargs}
            call = self.canonical(replace(call, args=args, kwargs=kwargs), results)
            if not references(call):
                self.constants[call.out] = self.argument(list(results))
                continue
            if call.op == "size":
                self.sizes[results] = call.out
            merged.append(call)
        return merged

    def check_is_graph_count(self, numbers: tuple[int, ...]) -> None:
        """`batch.max().item() + 1` is the one value in Python that a program can stand in for."""
        if self.counts not in (numbers, tuple(number + 1 for number in numbers)):
            raise CannotRecord(
                f"it reads a tensor's value into Python at {self.place}. Keep it a tensor"
            )

    def argument(self, values: list[Any]) -> Any:
        first = values[0]
        if all(type(value) is type(first) for value in values):
            if isinstance(first, tuple | list) and len(set(map(len, values))) == 1:
                return type(first)(self.argument(list(one)) for one in zip(*values, strict=True))
            if isinstance(first, slice):
                return slice(*self.argument([[one.start, one.stop, one.step] for one in values]))
            if isinstance(first, Tensor):
                if all(agree(value, first, 0) for value in values):
                    return first
                raise CannotRecord(
                    f"a tensor at {self.place} differs from run to run but does not come from the "
                    "graph. It may be random, or made outside torch"
                )
            if all(repr(value) == repr(first) for value in values):
                return self.constants.get(first.name, first) if isinstance(first, Ref) else first
            if type(first) is int and tuple(values) in self.sizes:
                return Ref(self.sizes[tuple(values)])
        raise CannotRecord(
            f"an argument at {self.place} varies with the graphs ({values!r:.60}) but is not the "
            "size of an earlier tensor. Use -1 in a shape, and tensors in arithmetic"
        )

    def canonical(self, call: Call, results: tuple[Any, ...]) -> Call:
        """The forms that a stack has, which are those that the engine speeds up."""
        if call.op == "GATConv" and getattr(call.function, "edge_dim", None) is None:
            return replace(call, args=call.args[:2]) if len(call.args) == 3 else call
        if call.op == "pyg.scatter" and call.args[1] == Ref("batch") and results[0].dim() == 2:
            given = dict(zip(("dim", "size", "reduce"), call.args[2:], strict=False))
            dim, reduce = given.get("dim", 0), given.get("reduce", "sum")
            if dim in (0, -2) and reduce in _POOLS:
                op = f"global_{_POOLS[reduce]}_pool"
                return self.pool(Call(call.out, op, FUNCTIONS[op], call.args, {}), results) or call
        if call.op.startswith("global_"):
            return self.pool(call, results) or call
        return call

    def pool(self, call: Call, results: tuple[Tensor, ...]) -> Call | None:
        if tuple(len(result) for result in results) != self.counts:
            return None
        return replace(call, args=(*call.args[:2], Ref("graph_count")))
