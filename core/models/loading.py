"""Turns an upload into a checked model."""

from pathlib import Path

from safetensors.torch import load_file

from core.models.architecture import Architecture
from core.models.stack import from_state_dict
from ugprompt.program.files import ModelFile
from ugprompt.program.schema import Preprocessing


def load_model(
    checkpoint: Path,
    architecture: Architecture | None = None,
    probe: Path | None = None,
    preprocessing: Preprocessing | None = None,
) -> ModelFile:
    return from_state_dict(load_file(checkpoint), architecture or Architecture())
