"""A map of each feature by itself, as it is worked out on the host."""

from dataclasses import dataclass, field

import numpy as np
import torch

from core.engine import FrozenModel
from ugprompt.columns import Columns
from ugprompt.profile import scaler_array
from ugprompt.prompts import FeatureMap

# Values this close, relative to their column's range, differ only by rounding.
ROUNDING = 1e-4
RARE_LEVEL = 0.02


@dataclass
class Repair:
    """x -> x * gain + offset, plus for some columns a curve through (knots, corrections)."""

    gain: np.ndarray
    offset: np.ndarray
    curves: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @staticmethod
    def identity(width: int) -> "Repair":
        return Repair(np.ones(width), np.zeros(width))

    @property
    def changed(self) -> np.ndarray:
        return (self.gain != 1) | (self.offset != 0)

    def send(self, where: np.ndarray, value: np.ndarray, to: np.ndarray, gain: np.ndarray) -> None:
        """Map the columns `where` by the line of slope `gain` that takes `value` to `to`."""
        self.gain = np.where(where, gain, self.gain)
        self.offset = np.where(where, to - gain * value, self.offset)

    def prompt(self, model: FrozenModel) -> FeatureMap:
        """The same map of raw features, stated for the prompt site, which follows the scaler."""
        mean, scale = scaler_array(model.program.scaler, len(self.gain))
        state = {"gain": self.gain, "offset": (self.gain * mean + self.offset - mean) / scale}
        shape: tuple[int, ...] = ()
        if columns := list(self.curves):
            knots, corrections = map(np.stack, zip(*self.curves.values(), strict=True))
            state["columns"], shape = np.array(columns), knots.shape
            state["knots"] = (knots - mean[columns, None]) / scale[columns, None]
            state["corrections"] = corrections / scale[columns, None]
        prompt = FeatureMap(len(self.gain), *shape)
        for name, values in state.items():
            prompt.get_buffer(name).copy_(torch.from_numpy(values))
        return prompt.to(model.device)


def ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a / b, or 1 where either is not positive and so says nothing of scale."""
    return np.divide(a, b, out=np.ones(np.broadcast(a, b).shape), where=(a > 0) & (b > 0))


def high_share(columns: Columns) -> np.ndarray:
    """How often each two-valued column is at its high level."""
    span = columns.high - columns.low
    return (columns.shares @ columns.feature_mean - columns.low) / np.where(span > 0, span, np.inf)


def two_sided(columns: Columns) -> np.ndarray:
    """Columns that are not nearly always at one end of their range."""
    return np.abs(high_share(columns) - 0.5) < 0.5 - RARE_LEVEL


def usual_level(columns: Columns) -> np.ndarray:
    return np.where(high_share(columns) > 0.5, columns.high, columns.low)
