"""Synthetic shifts to lay over a case, beyond those that the cases hold."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from core.graphs import Graphs


class Shifts:
    """Draws one shift of each kind, to be applied to target and test graphs alike."""

    def __init__(self, source: Graphs, seed: int) -> None:
        self._random = random = np.random.default_rng(seed)
        mean, deviation = source.x.mean(axis=0), source.x.std(axis=0)
        width, varied = len(mean), np.flatnonzero(deviation > 0.2)
        few = np.isin(np.arange(width), random.permutation(varied)[: max(1, len(varied) // 5)])
        units = random.choice([0.1, 2.54, 10, 1000], width)
        gain, offset = np.exp(random.normal(0, 0.5, width)), random.normal(0, 0.7, width)
        scale = np.where(deviation > 1e-6, deviation, 1)
        self._of_features: dict[str, Callable[[np.ndarray], np.ndarray]] = {
            "units": lambda x: np.where(few, x * units, x),
            "log": lambda x: np.sign(x) * np.log1p(np.abs(x)),
            "standardized": lambda x: (x - mean) / scale,
            "affine": lambda x: (x - mean) * gain + mean + offset * scale,
            "slight": lambda x: x + 0.2 * offset * deviation,
            "noise": lambda x: x + 0.5 * deviation * random.normal(size=x.shape),
            "dead": lambda x: np.where(few, 0, x),
        }

    def apply(self, name: str, graphs: Graphs) -> Graphs:
        if name in self._of_features:
            return replace(graphs, x=self._of_features[name](graphs.x).astype(np.float32))
        copies = {"fewer-edges": self._random.random(graphs.edge_index.shape[1]) < 0.6}
        edges = np.repeat(graphs.edge_index, (copies | {"doubled-edges": 2})[name], axis=1)
        return replace(graphs, edge_index=edges)
