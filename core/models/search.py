"""Finds the one stack that reproduces a probe."""

import time
from collections.abc import Iterator
from itertools import product
from typing import Any, get_args

import torch
from torch import Tensor

from core.models.architecture import Activation, Aggregation, Architecture, Pool
from core.models.blocks import Weights
from core.models.conform import conform
from core.models.parts import Layers, Parts, build_parts, find_parts
from core.models.probes import Probe, values_of
from core.models.stack import compile_stack, unstated
from ugprompt.errors import DetailedInputError, LimitError
from ugprompt.program.files import ModelFile
from ugprompt.program.functions import FUNCTIONS
from ugprompt.program.layers import build_layer
from ugprompt.program.schema import Program

MAX_SECONDS = 30
_USUAL_AGGREGATION = {"sage": "mean", "graphconv": "sum", "gin": "sum"}


def find_stack(weights: Weights, stated: Architecture, probe: Probe) -> ModelFile:
    """Tries every value of what `stated` leaves open."""
    parts = find_parts(weights, stated.order)
    stated = stated.model_copy(update={"bias": False})  # the probe shows whether one is missing
    matches = _as_stated(parts, stated, probe) or _matches(parts, stated, probe)
    if len(matches) == 1:
        return ModelFile(matches[0].program, matches[0].weights, verified=True)
    if matches:
        raise DetailedInputError(
            f"{len(matches)} stacks reproduce the probe. Send a probe of three or more irregular "
            "graphs with raw logits, or name one of the stacks in `architecture`.",
            "probe_ambiguous",
            {"architectures": [match.program.architecture for match in matches[:20]]},
        )
    others = []
    if stated.model_fields_set - {"order", "bias"}:
        others = _matches(parts, Architecture(order=stated.order, bias=False), probe)
    advice = (
        "Check that it was made in evaluation mode and that no key is missing. If the model is "
        "not a plain stack, upload it with ugprompt.export."
    )
    raise DetailedInputError(
        "The model does not reproduce its probe. "
        + (f"This `architecture` does: {others[0].program.architecture}." if others else advice),
        "probe_mismatch",
        {"architectures": [other.program.architecture for other in others[:20]]},
    )


def _as_stated(parts: Parts, stated: Architecture, probe: Probe) -> list[ModelFile]:
    if unstated(parts, stated):
        return []
    stated = stated.model_copy(update={"conv": stated.conv or parts.readings[0]})
    model = _Runner(build_parts(parts, stated), probe).matching(stated)
    return [model] if model else []


def _variations(base: Architecture, stated: Architecture, **options: Any) -> Iterator[Architecture]:
    given = stated.model_dump(exclude_unset=True, exclude_none=True)
    options = {name: values for name, values in options.items() if name not in given}
    for values in product(*options.values()):
        yield base.model_copy(update=dict(zip(options, values, strict=True)))


def _layer_choices(parts: Parts, stated: Architecture, probe: Probe) -> Iterator[Architecture]:
    """The variations that change the layers themselves."""
    base = stated.model_copy(update={"norm": stated.norm or parts.norm})
    for conv in _variations(base, stated, conv=parts.readings):
        usual = _USUAL_AGGREGATION.get(conv.conv or "")
        others = [name for name in get_args(Aggregation) if usual and name != usual]
        if not stated.conv and len(parts.readings) > 1 and probe.graphs.edge_weight is None:
            # Without weights the two convs are one function; each keeps its usual aggregation.
            others = ["max"] if conv.conv == parts.readings[0] else []
        yield from _variations(
            conv, stated, aggregation=[None, *others], activation=get_args(Activation)
        )


def _matches(parts: Parts, stated: Architecture, probe: Probe) -> list[ModelFile]:
    deadline = time.thread_time() + MAX_SECONDS
    bounded = bool(probe.logits.min() >= 0 and probe.logits.max() <= 1)
    matches: dict[str, ModelFile] = {}
    built = None
    for choice in _layer_choices(parts, stated, probe):
        # Only a GINConv holds the activation, so other layers serve all activations.
        layers = (choice.conv, choice.aggregation, choice.conv == "gin" and choice.activation)
        if layers != built:
            built, runner = layers, _Runner(build_parts(parts, choice), probe)
        for candidate in _variations(
            choice,
            stated,
            last_activation=[True, False],
            norm_after_activation=[False, True] if parts.norms or parts.head_norms else [False],
            pool=get_args(Pool),
            head_activation=[None, *get_args(Activation)] if len(parts.head) > 1 else [None],
            # Only probabilities show that labels are independent.
            output=[None, "sigmoid"] if bounded else [None],
        ):
            if time.thread_time() > deadline:
                raise LimitError("The search took too long. Send a smaller probe.")
            if model := runner.matching(candidate):
                # Candidates that differ only in what the model lacks are one and the same.
                key = model.program.model_dump_json(include={"layers", "steps"})
                matches.setdefault(key, model)
    return list(matches.values())


class _Runner:
    """Runs stacks of the same layers. Each starts where it first differs from the one before."""

    def __init__(self, layers: Layers, probe: Probe) -> None:
        self.layers, self.probe = layers, probe
        everything = (*layers.convs, *layers.norms, *layers.head)
        probe.check_size(max(max(one.width_in, one.width_out) for one in everything))
        self.functions = dict(FUNCTIONS)
        self.values: dict[str, Any] = {}
        self.path: list[tuple[str, Tensor]] = []

    def matching(self, candidate: Architecture) -> ModelFile | None:
        norms, convs = len(self.layers.norms), len(self.layers.convs)
        graphs, rows = self.probe.graphs, len(self.probe.logits)
        if (candidate.pool != "none" and rows != graphs.count) or (
            0 < norms < convs and candidate.last_activation
        ):
            return None
        model = compile_stack(self.layers, candidate)
        if not self.values:
            self.values = values_of(conform(model.program, graphs))
            for name, layer in model.program.layers.items():
                self.functions[name] = build_layer(layer, model.weights, name)
        return model if self.probe.is_matched_by(model.program, self.run(model.program)) else None

    @torch.no_grad()
    def run(self, program: Program) -> Tensor:
        for index, step in enumerate(program.steps):
            if index >= len(self.path) or self.path[index][0] != step.op:
                value = self.path[index - 1][1] if index else self.values["x"]
                inputs = [self.values[argument["ref"]] for argument in step.args[1:]]
                self.path[index:] = [(step.op, self.functions[step.op](value, *inputs))]
        return self.path[len(program.steps) - 1][1]
