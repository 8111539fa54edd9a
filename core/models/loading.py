"""Turns an upload into a checked model."""

from pathlib import Path

import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from core.models.architecture import Architecture
from core.models.blocks import Weights
from core.models.checkpoints import as_float32, header_size, read_state_dict, unreadable
from core.models.probes import read_probe
from core.models.search import find_stack
from core.models.stack import from_state_dict
from core.models.trial import try_program
from ugprompt.errors import InputError, LimitError
from ugprompt.program.files import PROGRAM_KEY, ModelFile
from ugprompt.program.probe import TOLERANCE
from ugprompt.program.schema import Preprocessing, Program, invalid

MAX_HEADER_BYTES = 8 * 2**20
# The probe may come from the model as it was before its weights were rounded.
_ROUNDED = {torch.float16: 5e-3, torch.bfloat16: 4e-2}


def load_model(
    checkpoint: Path,
    architecture: Architecture | None = None,
    probe: Path | None = None,
    preprocessing: Preprocessing | None = None,
) -> ModelFile:
    """`checkpoint` is an exported program or a state dict. Only `InputError` comes out."""
    try:
        if _holds_program(checkpoint):
            model = _load_program(checkpoint, architecture, probe)
        else:
            model = _load_stack(checkpoint, architecture or Architecture(), probe)
        if preprocessing:
            given = {name: value for name, value in preprocessing if value is not None}
            model.program = Program(**dict(model.program) | given)
    except ValidationError as error:
        raise invalid(error) from None
    except SafetensorError as error:
        raise unreadable(f"The safetensors file is damaged: {error!s:.200}") from None
    return model


def _holds_program(checkpoint: Path) -> bool:
    if not (size := header_size(checkpoint)):
        return False
    if size > MAX_HEADER_BYTES:
        raise LimitError(f"A model's program and key names may take {MAX_HEADER_BYTES:,} bytes.")
    with safe_open(checkpoint, "pt") as file:
        return PROGRAM_KEY in (file.metadata() or {})


def _load_program(path: Path, architecture: Architecture | None, probe: Path | None) -> ModelFile:
    if architecture and architecture.model_fields_set:
        raise InputError("An exported model describes itself, so leave out `architecture`.")
    model = ModelFile.load(path)
    model.weights, model.probe = as_float32(model.weights), as_float32(model.probe)
    verified = try_program(model, read_probe(probe, TOLERANCE) if probe else None)
    return ModelFile(model.program, model.weights, verified)


def _load_stack(path: Path, architecture: Architecture, probe: Path | None) -> ModelFile:
    saved = read_state_dict(path)
    weights = _checked(as_float32(saved))
    if probe is None:
        return from_state_dict(weights, architecture)
    tolerance = max((_ROUNDED.get(value.dtype, TOLERANCE) for value in saved.values()), default=0)
    return find_stack(weights, architecture, read_probe(probe, tolerance))


def _checked(weights: Weights) -> Weights:
    for key, value in weights.items():
        if key.endswith("num_batches_tracked"):
            continue
        if not value.is_floating_point():
            raise unreadable(f"{key} holds {value.dtype}. Quantized models are not supported.")
        if not value.isfinite().all() or (key.endswith("running_var") and (value < 0).any()):
            raise unreadable(f"{key} holds NaN, infinity or a negative variance.")
    return weights
