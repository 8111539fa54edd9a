"""Writes down the calls of one run of a module.

Tensor functions arrive through `TorchFunctionMode`. Known layers and PyG's helpers are plain Python
that it cannot see, under whatever names the user imported them, so a profile hook catches those.
"""

import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch_geometric.data import Batch
from torch_geometric.nn import Aggregation, MessagePassing

from ugprompt.program.functions import FUNCTIONS, GRAPH_FUNCTIONS
from ugprompt.program.interpreter import PLACEMENT, Call, Ref, references
from ugprompt.program.recorder import naming
from ugprompt.program.recorder.examples import arrays_of
from ugprompt.program.recorder.leaves import portable
from ugprompt.program.recorder.refusal import CannotRecord
from ugprompt.program.recorder.subject import Subject

_GRAPH_CODE = {inspect.unwrap(value).__code__: name for name, value in GRAPH_FUNCTIONS.items()}
_OUR_FOLDERS = tuple(f"{Path(file).parent}{os.sep}" for file in (torch.__file__, __file__))


@dataclass
class Trace:
    calls: list[Call] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)  # the source line that made each value
    outputs: list[str | None] = field(default_factory=list)
    conv_inputs: list[str] = field(default_factory=list)
    conv_outputs: list[str] = field(default_factory=list)
    readout_inputs: list[str] = field(default_factory=list)


class Tracer(TorchFunctionMode):
    """`leaves` maps layers to their rebuilt copies. `tap` sees each tensor as it gets its name."""

    def __init__(
        self,
        subject: Subject,
        leaves: dict[nn.Module, nn.Module],
        tap: Callable[[str, Tensor], None] = lambda name, tensor: None,
    ) -> None:
        super().__init__()
        self.trace = Trace()
        self._subject, self._leaves, self._tap = subject, leaves, tap
        self._state = {id(value) for value in subject.module.state_dict(keep_vars=True).values()}
        # By id; holding the tensor keeps its id from being used again.
        self._named: dict[int, tuple[Tensor, str, int]] = {}
        self._from_graph: set[str] = set()
        self._unit: tuple[FrameType, Call] | None = None
        self._block: FrameType | None = None
        self._busy = False

    def run(self, batch: Batch) -> list[Tensor]:
        self.trace.values["graph_count"] = batch.num_graphs
        for name, tensor in (arrays_of(batch) | {"batch": batch.batch}).items():
            self._from_graph.add(name)
            self._bind(name, tensor)
        self._note_sizes(batch.edge_index)
        self._note_sizes(batch.batch)
        previous = sys.getprofile()
        with self:
            sys.setprofile(self._on_frame)
            try:
                outputs = self._subject(batch)
            finally:
                sys.setprofile(previous)
        self.trace.outputs = [getattr(self._argument(out), "name", None) for out in outputs]
        return outputs

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if self._busy or self._unit:
            return func(*args, **kwargs or {})
        self._busy = True
        try:
            return self._on_function(func, args, kwargs or {})
        finally:
            self._busy = False

    def _on_function(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, op = naming.names_of(func)
        if name in naming.SIZES:
            self._note_sizes(args[0])
        if name in naming.SIZES or naming.is_static(name):
            return func(*args, **kwargs)
        if "dropout" in name and naming.drops(args, kwargs):
            raise CannotRecord(f"dropout stays on at {_place()}. Pass training=self.training")
        first: Any = args[0] if args else None
        in_place = naming.is_in_place(name) or kwargs.get("inplace")
        if kwargs.get("out") is not None or (in_place and id(first) in self._state):
            raise CannotRecord(f"it overwrites a weight, a buffer or `out` at {_place()}")
        # `x[:, 0] += 1` writes through a view first, and then assigns that same part.
        rewritten = name == "__setitem__" and getattr(args[2], "_base", None) is not None
        settings = {key: value for key, value in kwargs.items() if key not in PLACEMENT}
        call = self._call(op, args, settings, first if rewritten else None)
        result = func(*args, **kwargs)

        if name in naming.CASTS and isinstance(result, Tensor):
            if result.dtype != first.dtype:
                self._add(self._call("cast", (first, result.dtype)), result)
            elif isinstance(call.args[0], Ref):
                self._named[id(result)] = (result, call.args[0].name, result._version)
        elif in_place or (result is not first and naming.holds_tensors(result)):
            self._add(call, first if in_place else result)
        elif result is not first and references(call) & self._from_graph:
            if not naming.reads_a_whole_number(name, result):
                raise CannotRecord(naming.reason_for_reading(name, _place()))
            self._add(self._call("item", args), result)
        return result

    def _on_frame(self, frame: FrameType, event: str, result: Any) -> None:
        if self._busy or event not in ("call", "return"):
            return
        self._busy = True
        try:
            if event == "return":
                self._on_return(frame, result)
            elif not self._unit:
                self._on_entry(frame)
        finally:
            self._busy = False

    def _on_entry(self, frame: FrameType) -> None:
        if frame.f_code is Aggregation.assert_sorted_index.__code__:
            # It branches on values, but only to raise; nothing needs its result.
            self._unit = frame, self._call("assert", ())
        op = _GRAPH_CODE.get(frame.f_code)
        if not op and frame.f_code.co_name != "forward":
            return
        given = frame.f_locals
        module = None if op else given.get("self")
        is_readout = (op or "").startswith("global_") or isinstance(module, Aggregation)
        if not self._block and (is_readout or isinstance(module, MessagePassing)):
            self._block = frame
            x = given.get(frame.f_code.co_varnames[0 if op else 1])
            inputs = self.trace.readout_inputs if is_readout else self.trace.conv_inputs
            inputs += self._names_in(x)
        if op:
            self._unit = frame, self._call(op, naming.arguments(GRAPH_FUNCTIONS[op], given))
        elif isinstance(module, nn.Module) and module in self._leaves:
            layer = self._leaves[module]
            args = self._argument(naming.arguments(module.forward, given))
            self._unit = frame, Call("", type(layer).__name__, layer, args, {})

    def _on_return(self, frame: FrameType, result: Any) -> None:
        if self._unit and frame is self._unit[0]:
            call, self._unit = self._unit[1], None
            self._add(call, result)
        if frame is self._block:
            self._block = None
            if isinstance(frame.f_locals.get("self"), MessagePassing):
                self.trace.conv_outputs += self._names_in(result)

    def _call(
        self, op: str, args: Any, kwargs: dict[str, Any] | None = None, trusted: Any = None
    ) -> Call:
        kwargs = {key: self._argument(value) for key, value in (kwargs or {}).items()}
        # An unlisted function is fine so long as it is not needed, or only reads weights.
        function = FUNCTIONS.get(op, NotImplemented)
        return Call("", op, function, self._argument(tuple(args), trusted), kwargs)

    def _argument(self, value: Any, trusted: Any = None) -> Any:
        match value:
            case Tensor() if id(value) in self._named:
                _, name, version = self._named[id(value)]
                if value._version != version and value is not trusted:
                    raise CannotRecord(
                        f"a tensor used at {_place()} was changed in place through a view of it. "
                        "Write that change out of place"
                    )
                return Ref(name)
            case Tensor():
                return portable(value)
            case list() | tuple():
                items = [self._argument(item, trusted) for item in value]
                return items if isinstance(value, list) else tuple(items)
            case slice():
                return slice(*self._argument([value.start, value.stop, value.step]))
            case np.generic():
                return value.item()
        return value

    def _names_in(self, value: Any) -> list[str]:
        first = value[0] if isinstance(value, tuple) and value else value
        return [self._named[id(first)][1]] if id(first) in self._named else []

    def _note_sizes(self, tensor: Tensor) -> None:
        for dim, size in enumerate(tensor.shape if id(tensor) in self._named else ()):
            self._add(self._call("size", (tensor, dim), trusted=tensor), size)

    def _add(self, call: Call, result: Any) -> None:
        name = f"v{len(self.trace.calls)}"
        self.trace.calls.append(Call(name, call.op, call.function, call.args, call.kwargs))
        self.trace.places[name] = _place()
        self.trace.values[name] = None if naming.holds_tensors(result) else result
        if references(call) & self._from_graph:
            self._from_graph.add(name)
        if isinstance(result, Tensor):
            self._bind(name, result)
        elif naming.holds_tensors(result):
            for index, item in enumerate(result):
                if naming.holds_tensors(item):
                    self._add(self._call("getitem", (Ref(name), index)), item)

    def _bind(self, name: str, tensor: Tensor) -> None:
        self._tap(name, tensor)
        self._named[id(tensor)] = (tensor, name, tensor._version)
        self.trace.values[name] = portable(tensor)


def _place() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_OUR_FOLDERS):
        frame = frame.f_back
    return f"{frame.f_code.co_filename.rpartition(os.sep)[2]}:{frame.f_lineno}"
