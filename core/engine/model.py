"""A program made ready to run. Training and serving share this one forward pass."""

from functools import cached_property
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from core.engine.batch import Batch
from core.engine.line import Line
from core.engine.links import Links
from core.engine.lowering import BATCH, FEATURES, inputs, lower, needed, with_lazy_features
from core.engine.reach import reach_of
from ugprompt.program.files import ModelFile
from ugprompt.program.interpreter import Call, Edits, build_calls, execute, needed_for
from ugprompt.prompts import Features


class Output(NamedTuple):
    nodes: Tensor  # [N, h], of every node of the batch
    embedding: Tensor  # [items, h]
    logits: Any  # [items, classes]; None for a bare encoder


class Plan:
    def __init__(self, calls: list[Call]) -> None:
        self.calls, self.inputs = calls, inputs(calls)


class FrozenModel:
    def __init__(self, file: ModelFile, device: torch.device | str = "cpu") -> None:
        self.file, self.program, self.device = file, file.program, torch.device(device)
        self.independent = self.program.output == "sigmoid"
        marks = self.program.marks
        self._embedding = marks.pooled or marks.nodes
        self._outputs = {marks.nodes, self._embedding, marks.logits or marks.nodes}
        self._calls = build_calls(self.program, file.weights, self.device)
        calls = lower(self._calls, kept={marks.prompt, *self._outputs})
        self._front = Plan(needed_for(calls, marks.prompt))
        self._body = self._from_site(calls)
        self.line = Line.of(self._body.calls, marks)
        self._scaler = None
        if scaler := self.program.scaler:
            mean, scale = torch.tensor([scaler.mean, scaler.scale], device=self.device)
            self._scaler = 1 / scale, -mean / scale

    def features(self, batch: Batch) -> Features:
        """The value at the prompt site: x, or the embedding of categorical x."""
        if not self._front.calls:
            return self._scaled(batch.x)
        site = self.program.marks.prompt
        return Features(execute(self._front.calls, self.inputs(batch, self._front.inputs))[site])

    def run(self, batch: Batch, x: Features | None = None, edits: Edits | None = None) -> Output:
        """Runs from the prompt site on. `edits` change marked values, by name, as they are made."""
        marks = self.program.marks
        x = self.features(batch) if x is None else x
        values = self._values(self._editable_body if edits else self._body, batch, x, edits)
        embedding = values[self._embedding]
        logits = None if marks.logits is None else _as_classes(values[marks.logits])
        rows: Tensor | slice | None = batch.nodes if marks.pooled is None else None
        if batch.fillers:
            rows = slice(-batch.fillers)
        if rows is not None:
            embedding, logits = embedding[rows], None if logits is None else logits[rows]
        return Output(values[marks.nodes], embedding, logits)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.independent else logits.softmax(1)

    @cached_property
    def reach(self) -> int | None:
        """How many hops a node's output depends on; None unless every layer has a fast form."""
        return reach_of(self._front.calls + self._body.calls)

    @property
    def prompt_width(self) -> int:
        return self._widths[self.program.marks.prompt]

    @property
    def embedding_width(self) -> int:
        return self._widths[self._embedding]

    @property
    def layer_widths(self) -> list[int]:
        """The width of each of the program's `layer_inputs`."""
        return [self._widths[name] for name in self.program.marks.layer_inputs]

    @cached_property
    def node_bytes(self) -> int:
        """About how much memory one node takes in a training step."""
        chains = sum(getattr(call.function, "width", 0) for call in self._body.calls)
        others = sum(self._widths.get(call.out, 0) for call in self._body.calls)
        return 3 * 4 * (chains + others)

    @cached_property
    def _widths(self) -> dict[str, int]:
        """Found by running one small graph."""
        program, device = self.program, self.device
        index = torch.tensor([[0, 1], [1, 0]], device=device)
        attr = None
        if program.edge_features is not None:
            attr = torch.zeros(2, program.edge_features, device=device)
        links = Links(index, 2, attr, torch.ones(2, device=device))
        x = Features(torch.zeros(2, program.features, device=device))
        batch = Batch(x, torch.tensor([0, 2], device=device), links)
        x = self.features(batch)
        values = self._values(self._editable_body, batch, x, None) | {
            program.marks.prompt: x.dense()
        }
        return {k: v.shape[-1] for k, v in values.items() if isinstance(v, Tensor) and v.dim() > 1}

    @cached_property
    def _editable_body(self) -> Plan:
        """Slower than the body, where the layers' inputs may be fused away."""
        marks = self.program.marks
        return self._from_site(
            lower(self._calls, {marks.prompt, *marks.layer_inputs, *self._outputs})
        )

    def _from_site(self, calls: list[Call]) -> Plan:
        site = self.program.marks.prompt
        return Plan(with_lazy_features(needed(calls, self._outputs, site), site))

    def _values(self, body: Plan, batch: Batch, x: Features, edits: Edits | None) -> dict[str, Any]:
        site = self.program.marks.prompt
        if edits and site in edits:
            x = Features(edits[site](x.dense()))
        values = self.inputs(batch, body.inputs - {site})
        values[FEATURES.name] = x
        if site in body.inputs or site in self._outputs:
            values[site] = x.dense()
        return execute(body.calls, values, edits)

    def inputs(self, batch: Batch, names: set[str]) -> dict[str, Any]:
        values: dict[str, Any] = {BATCH.name: batch}
        for name in names - {BATCH.name, FEATURES.name}:
            if name == "x":
                values[name] = self._scaled(batch.x).dense()
            else:
                values[name] = batch.count if name == "graph_count" else getattr(batch, name)
        return values

    def _scaled(self, x: Features) -> Features:
        return x if self._scaler is None else x.scaled(self._scaler[0]).shifted(self._scaler[1])


def _as_classes(logits: Tensor) -> Tensor:
    """One logit z stands for the two logits (0, z)."""
    logits = logits.unsqueeze(1) if logits.dim() == 1 else logits
    return F.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits
