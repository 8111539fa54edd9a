"""A probe: a few graphs, and what the user's own model gives for them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from core.graphs.arrays import ARRAY_NAMES, from_arrays
from core.graphs.graphs import Graphs
from core.graphs.limits import GraphLimits
from core.graphs.npz import load_arrays
from ugprompt.errors import InputError, LimitError
from ugprompt.program.probe import TOLERANCE, input_values, matching_form
from ugprompt.program.schema import Program

# A node model's logits depend on the whole graph, so a probe may be one of PubMed's size.
LIMITS = GraphLimits(graphs=10_000, nodes=100_000, edges=1_000_000, unpacked_bytes=2**28)
MAX_PROBE_VALUES = 2**28


@dataclass(frozen=True)
class Probe:
    graphs: Graphs
    logits: Tensor
    tolerance: float = TOLERANCE

    def check_size(self, width: int) -> None:
        """`width` is that of the model's widest layer."""
        if (self.graphs.x.shape[0] + self.graphs.edge_index.shape[1]) * width > MAX_PROBE_VALUES:
            raise LimitError("The probe is too large for this model. A few small graphs will do.")

    def is_matched_by(self, program: Program, result: Tensor) -> bool:
        if program.task == "node" and self.graphs.nodes is not None:
            result = result[self.graphs.nodes]
        expected = self.logits.reshape(len(self.logits), -1)
        return matching_form(program, result, expected, self.tolerance) is not None


def read_probe(path: Path, tolerance: float) -> Probe:
    try:
        arrays = load_arrays(path, LIMITS, ARRAY_NAMES - {"y"} | {"logits"})
        logits = arrays.pop("logits", None)
        if logits is None or logits.dtype.kind != "f" or not logits.size:
            raise InputError("It needs an array `logits` of floats, from your own model.")
        if not np.isfinite(logits).all():
            raise InputError("Its logits hold NaN or infinity.")
        graphs = from_arrays(arrays, LIMITS)
    except InputError as error:
        raise type(error)(f"The probe: {error}", error.code) from None
    return Probe(graphs, torch.from_numpy(np.atleast_1d(logits).astype(np.float32)), tolerance)


def values_of(graphs: Graphs) -> dict[str, Any]:
    """A program's inputs."""
    x = graphs.x if isinstance(graphs.x, np.ndarray) else graphs.x.toarray()
    names = ("edge_index", "ptr", "edge_attr", "edge_weight")
    arrays = {"x": x} | {name: getattr(graphs, name) for name in names}
    return input_values({k: torch.tensor(v) for k, v in arrays.items() if v is not None})
