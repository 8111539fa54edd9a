"""Finds, among recorded calls, the values that adapters read or change."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from ugprompt.program.functions import FUNCTIONS
from ugprompt.program.interpreter import Call, Ref, needed_for, reached, references
from ugprompt.program.recorder.refusal import CannotRecord
from ugprompt.program.recorder.subject import FORWARD_HINT
from ugprompt.program.recorder.tracer import Trace
from ugprompt.program.schema import INPUTS, Marks

Output = Literal["softmax", "sigmoid", "embedding"]
_RESHAPES = {"squeeze", "unsqueeze", "flatten", "view", "reshape"}
_BLENDS = {*_RESHAPES, "add", "cat", "clamp", "clip", "div", "mean", "mul", "stack", "sum"}
_ENDINGS: dict[str, Output] = {
    "softmax": "softmax",
    "log_softmax": "softmax",
    "sigmoid": "sigmoid",
    "logsigmoid": "sigmoid",
}


@dataclass
class Marked:
    calls: list[Call]
    marks: Marks
    output: Output
    position: int  # of the result among the tensors that the module returns
    width: int


class Marker:
    def __init__(self, calls: list[Call], traces: list[Trace]) -> None:
        self.calls, self.traces, self.first = calls, traces, traces[0]
        self.rows = {name: self.rows_of(name) for name in self.first.values}

    def rows_of(self, name: str | None) -> str | None:
        """Whether a float value has a row for each "graph" or each "node"."""
        values: list[Any] = [trace.values.get(name or "") for trace in self.traces]
        if not all(isinstance(v, Tensor) and v.is_floating_point() and v.dim() for v in values):
            return None
        lengths = [len(value) for value in values]
        if lengths == [trace.values["graph_count"] for trace in self.traces]:
            return "graph"
        return "node" if lengths == [len(trace.values["x"]) for trace in self.traces] else None

    def position(self) -> int:
        """Of several outputs, the one that the others lead up to."""
        outputs = self.first.outputs
        names = {name for name in outputs if name and self.rows[name]}
        last = [name for name in names if reached(self.calls, [name]) & names == {name}]
        if not last:
            raise CannotRecord("it returns no tensor with a row for each graph or for each node")
        if len(last) > 1:
            raise CannotRecord(f"it returns several tensors that may be scores: {FORWARD_HINT}[0]")
        return outputs.index(last[0])

    def mark(self, output: Output | None) -> Marked:
        position = self.position()
        result = self.first.outputs[position] or ""
        task = self.rows[result]
        if output != "embedding":
            result, ending = self.before_ending(result)
            if output and ending and output != ending:
                raise CannotRecord(f"`output` is {output}, but it ends in a {ending}")
            output = ending or output or "softmax"
        width = self.first.values[result].shape[1:].numel()
        if self.first.values[result].dim() != 2:
            result = self.append("Tensor.reshape", result, -1, width)
        self.calls = needed_for(self.calls, result)

        embedding = result if output == "embedding" else self.head_input(result, task)
        nodes = self.readout_input(embedding) if task == "graph" else embedding
        prompt = self.prompt_site(result)
        prompted = reached(self.calls, [prompt]) & set(self.matrices("node"))
        marks = Marks(
            prompt=prompt,
            layer_inputs=[n for n in dict.fromkeys(self.first.conv_inputs) if n in prompted],
            nodes=nodes,
            pooled=embedding if task == "graph" else None,
            logits=None if output == "embedding" else result,
        )
        return Marked(self.calls, marks, output, position, width)

    def append(self, op: str, source: str, *args: float) -> str:
        name = f"{source}_{len(self.calls)}"
        self.calls = [*self.calls, Call(name, op, FUNCTIONS[op], (Ref(source), *args), {})]
        self.first.values[name] = FUNCTIONS[op](self.first.values[source], *args)
        self.rows[name] = self.rows[source]
        return name

    def before_ending(self, result: str) -> tuple[str, Output | None]:
        """The logits, and the function that turned them into the module's output."""
        makers = {call.out: call for call in self.calls}
        name, ending = result, None
        while (call := makers.get(name)) and call.args and isinstance(call.args[0], Ref):
            op, source = call.op.removeprefix("Tensor."), call.args[0].name
            if self.rows[source] != self.rows[name]:
                break
            if op in _ENDINGS and not ending:
                ending = _ENDINGS[op]
            elif op not in _RESHAPES:
                break
            name = source
        return (name, ending) if ending else self.from_probabilities(name)

    def from_probabilities(self, name: str) -> tuple[str, Output | None]:
        """They may come by another route than a last step, such as a mean over an ensemble."""
        scores = torch.cat([t.values[name].reshape(len(t.values[name]), -1) for t in self.traces])
        if scores.min() < 0 or scores.max() > 1 + 1e-6:
            return name, None
        if torch.allclose(scores.sum(1), torch.ones(len(scores))):
            return self.append("log", self.append("clamp", name, 1e-30)), "softmax"
        blends = [call for call in self.calls if call.op.removeprefix("Tensor.") in _BLENDS]
        sigmoids = [call.out for call in self.calls if call.op == "sigmoid"]
        if name in reached(blends, [n for n in sigmoids if self.rows[n] == self.rows[name]]):
            return self.append("logit", name, 1e-7), "sigmoid"
        return name, None

    def matrices(self, rows: str | None) -> list[str]:
        names = ["x", *(call.out for call in self.calls)]
        return [n for n in names if self.rows[n] == rows and self.first.values[n].dim() == 2]

    def head_input(self, logits: str, task: str | None) -> str:
        """A value through which alone the graph reaches the logits."""
        candidates = self.matrices(task)
        convs = [name for name in self.first.conv_outputs if name in candidates]
        start = candidates.index(convs[-1]) if convs else 0
        cuts = (n for n in candidates[start:] if logits not in reached(self.calls, INPUTS, n))
        if task == "graph":
            return next(cuts)
        # A node's embedding includes the last norm and activation, as it does in a stack.
        linear = {name for call in self.calls if call.op == "Linear" for name in references(call)}
        return next((name for name in cuts if name in linear), logits)

    def readout_input(self, pooled: str) -> str:
        before = {"x", *(call.out for call in needed_for(self.calls, pooled))}
        candidates = [name for name in self.matrices("node") if name in before]
        hints = (*self.first.conv_outputs, *self.first.readout_inputs)
        return [*candidates, *(name for name in hints if name in candidates)][-1]

    def prompt_site(self, result: str) -> str:
        """x, unless it holds codes: then the first features that all of it flows through."""
        calls = [call for call in self.calls if call.op != "size"]
        from_x = reached(calls, ["x"])
        if result not in from_x:
            raise CannotRecord("its output does not depend on x, so no prompt could change it")
        only_x = from_x - reached(calls, set(INPUTS) - {"x"})
        casts = [call.args[1] for call in calls if call.op == "cast" and call.out in only_x]
        if all(dtype.is_floating_point or dtype == torch.bool for dtype in casts):
            return "x"
        for name in self.matrices("node")[1:]:
            if name in from_x and result not in reached(calls, ["x"], name):
                return name
        raise CannotRecord("x holds codes, but no single layer turns them into node features")
