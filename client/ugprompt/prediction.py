"""The answer of /predict, as arrays."""

import io
import json
from dataclasses import dataclass
from typing import Self

import numpy as np

ARRAYS = {"scores": np.float32, "base_scores": np.float32, "labels": np.int64}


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
    def from_json(cls, content: bytes) -> Self:
        found = {k: v for k, v in json.loads(content).items() if k in cls.__dataclass_fields__}
        found |= {k: np.array(found[k], dtype) for k, dtype in ARRAYS.items() if k in found}
        return cls(**found)

    @classmethod
    def from_npz(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content)) as file:
            arrays = {name: file[name] for name in file if name in cls.__dataclass_fields__}
        return cls(**{k: v if k in ARRAYS else v.tolist() for k, v in arrays.items()})
