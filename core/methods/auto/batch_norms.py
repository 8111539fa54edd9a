"""What a model's batch norms remember of the source, set against what they are given now."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from core.engine import Batch, FrozenModel
from core.engine.lowering import inputs, needed
from core.methods.auto.clusters import nearest_mix
from core.prompts import InputPrompt
from ugprompt.program.interpreter import Call, build_calls, execute

# Of the mean variance; it keeps units that were nearly dead in the source from deciding.
VARIANCE_FLOOR = 0.01
LEAST_PART = 0.05


class Reading(NamedTuple):
    """A batch norm's input in the source's units, where it had mean 0 and variance 1."""

    z: Tensor  # [rows, units]
    floor: Tensor  # [units], what was added to each variance

    @classmethod
    def of(cls, norm: nn.BatchNorm1d, h: Tensor) -> "Reading":
        assert norm.running_mean is not None and norm.running_var is not None
        floor = norm.eps + VARIANCE_FLOOR * norm.running_var.mean()
        variance = norm.running_var + floor
        return cls((h - norm.running_mean) * variance.rsqrt(), floor / variance)

    def divergence(self, weights: Tensor | None = None) -> Tensor:
        """KL(target, source) between Gaussians, in nats a unit."""
        shift, spread = self._moments(weights)
        return (shift + spread - 1 - spread.log()).mean() / 2

    def least_divergence(self, classes: Tensor) -> float:
        """What is left when the rows' predicted `classes` are mixed to fit the source."""
        plain = float(self.divergence())
        if not np.isfinite(plain):
            return np.inf
        members = (classes == classes.unique()[:, None]).float()
        members /= members.sum(1, keepdim=True)
        shares = nearest_mix((members @ self.z).cpu().numpy(), np.zeros(self.z.shape[1]))
        return min(plain, float(self.divergence(torch.from_numpy(shares).to(members) @ members)))

    def may_be_a_part(self) -> bool:
        """Some classes without the others spread less than all did, just where they lie apart."""
        shift, spread = self._moments(None)
        needed_variance = LEAST_PART * spread + LEAST_PART / (1 - LEAST_PART) * shift
        return bool(shift @ spread < shift.sum() and needed_variance.max() < 1)

    def _moments(self, weights: Tensor | None) -> tuple[Tensor, Tensor]:
        weights = self.z.new_full([len(self.z)], 1 / len(self.z)) if weights is None else weights
        mean = weights @ self.z
        return mean.square(), weights @ (self.z - mean).square() + self.floor


class BatchNorms:
    """Runs the model's own layers, as the engine's fast ones have their batch norms folded in."""

    def __init__(self, model: FrozenModel) -> None:
        self.model, self._site = model, model.program.marks.prompt
        self._seen: list[tuple[nn.BatchNorm1d, Tensor]] = []
        calls = build_calls(model.program, model.file.weights, model.device)
        self._outputs = [call.out for call in calls if any(_norms_in(call))]
        self._calls = needed(calls, set(self._outputs), self._site)
        for norm in {norm for call in self._calls for norm in _norms_in(call)}:
            norm.register_forward_pre_hook(lambda norm, given: self._seen.append((norm, given[0])))

    def __bool__(self) -> bool:
        return bool(self._outputs)

    def read(self, batch: Batch, prompt: InputPrompt, first_only: bool = False) -> list[Reading]:
        calls = needed(self._calls, {self._outputs[0]}, self._site) if first_only else self._calls
        values = self.model.inputs(batch, inputs(calls) - {self._site})
        values[self._site] = prompt.prompt(self.model.features(batch)).dense()
        self._seen = []
        execute(calls, values)
        rows = slice(None) if batch.nodes is None else batch.nodes
        return [Reading.of(n, h[rows] if len(h) == batch.links.size else h) for n, h in self._seen]

    @torch.no_grad()
    def divergences(self, batch: Batch, prompt: InputPrompt) -> np.ndarray:
        """Of each norm in turn, as far as other class shares do not explain it."""
        classes = prompt.forward(self.model, batch).logits.argmax(1)
        readings = self.read(batch, prompt)
        return np.array([r.least_divergence(self.by_row(classes, batch, r)) for r in readings])

    def by_row(self, classes: Tensor, batch: Batch, reading: Reading) -> Tensor:
        """The items' classes for each row of a reading; one class where its rows are edges."""
        if len(reading.z) == len(classes):
            return classes
        if len(reading.z) == batch.links.size:
            return classes[batch.batch]
        return classes.new_zeros(len(reading.z))


def _norms_in(call: Call) -> Iterator[nn.BatchNorm1d]:
    for layer in call.function.modules() if isinstance(call.function, nn.Module) else ():
        if isinstance(layer, nn.BatchNorm1d) and layer.running_var is not None:
            yield layer
