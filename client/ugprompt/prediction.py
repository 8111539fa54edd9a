"""The answer of /predict, as arrays."""

import io
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Prediction:
    """A row of `scores` (probabilities) for each graph, node or pair that was asked for."""

    scores: np.ndarray
    labels: np.ndarray
    model: str
    prompt: str | None = None
    deployment: str | None = None
    ids: list[str] | None = None
    class_names: list[str] | None = None
    base_scores: np.ndarray | None = None

    @classmethod
    def from_npz(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content)) as file:
            arrays = {name: file[name] for name in file if name in cls.__dataclass_fields__}
        return cls(**{k: v.tolist() if v.dtype.kind == "U" else v for k, v in arrays.items()})
