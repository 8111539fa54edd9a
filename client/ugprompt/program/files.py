"""A model as one safetensors file: its weights, with the program in the header."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from ugprompt.program.schema import Program


@dataclass
class ModelFile:
    program: Program
    weights: dict[str, Tensor]
    verified: bool = False

    def save(self, path: Path) -> None:
        metadata = {"program": self.program.model_dump_json(), "verified": str(self.verified)}
        save_file({k: v.contiguous().clone() for k, v in self.weights.items()}, path, metadata)

    @classmethod
    def load(cls, path: Path) -> Self:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            program = Program.model_validate_json(metadata["program"])
            return cls(program, file.get_tensors(), metadata["verified"] == "True")
