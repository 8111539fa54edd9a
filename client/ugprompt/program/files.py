"""A model as one safetensors file: its weights, with the program in the header."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from ugprompt.program.schema import Program

PROGRAM_KEY = "ugprompt.program"
_PROBE = "probe/"


@dataclass
class ModelFile:
    """`probe` is what an export brings for the server to replay; a stored model has none."""

    program: Program
    weights: dict[str, Tensor]
    verified: bool = False
    probe: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        tensors = self.weights | {_PROBE + key: value for key, value in self.probe.items()}
        tensors = {key: value.contiguous().clone() for key, value in tensors.items()}
        metadata = {PROGRAM_KEY: self.program.model_dump_json(), "verified": str(self.verified)}
        save_file(tensors, path, metadata)

    @classmethod
    def load(cls, path: Path) -> Self:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            program = Program.model_validate_json(metadata[PROGRAM_KEY])
            weights = file.get_tensors()
        keys = [key for key in weights if key.startswith(_PROBE)]
        probe = {key.removeprefix(_PROBE): weights.pop(key) for key in keys}
        return cls(program, weights, metadata.get("verified") == "True", probe)
