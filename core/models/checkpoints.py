"""Reads the weights out of a checkpoint, however it was saved, without running anything in it."""

import re
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from core.graphs.archives import open_archive
from core.graphs.limits import DEFAULT_LIMITS
from core.graphs.torch_files import Inert, load_saved
from core.models.blocks import Weights
from ugprompt.errors import InputError, LimitError

MAX_TENSORS = 4096
MAX_WEIGHTS = 2**28
MAX_KEY_LENGTH = 256

_STAND_INS: dict[str, type] = {
    "argparse.Namespace": Inert,
    # The restricted unpickler fills only torch's own kinds of dict.
    **dict.fromkeys(
        (
            "pytorch_lightning.utilities.parsing.AttributeDict",
            "lightning.pytorch.utilities.parsing.AttributeDict",
            "lightning_fabric.utilities.data.AttributeDict",
            "lightning.fabric.utilities.data.AttributeDict",
            "easydict.EasyDict",
        ),
        OrderedDict,
    ),
}
_WEIGHT_KEYS = ("state_dict", "model_state_dict", "model_state", "model")
_WRAPPERS = re.compile(r"^((model|module|_orig_mod)\.)+|(?<=\.)((module|_orig_mod)\.)+")
_EDGE_TYPE = re.compile(r"<\w+___\w+___\w+>|\.\w+__\w+__\w+\.")
_EXPORT = (
    "Export it where its class is defined: "
    '`import ugprompt` and `ugprompt.export(model, example_graphs, "model.safetensors")`.'
)


def unreadable(cause: str) -> InputError:
    return InputError(cause, "unreadable_checkpoint")


def header_size(path: Path) -> int | None:
    """The length of a safetensors file's header; None for any other file."""
    with path.open("rb") as file:
        start = file.read(9)
    size = int.from_bytes(start[:8], "little")
    return size if start[8:] == b"{" and size < path.stat().st_size else None


def read_state_dict(path: Path) -> Weights:
    """With the keys that wrappers add taken off, and the types as they were saved."""
    weights = load_file(path) if header_size(path) else _find_weights(_unpickle(path))
    if edge_type := next(
        filter(_EDGE_TYPE.search, (key[:MAX_KEY_LENGTH] for key in weights)), None
    ):
        raise unreadable(f"Heterogeneous models are not supported, and {edge_type} is of one.")
    bare = {_WRAPPERS.sub("", key): value for key, value in weights.items()}
    if len(bare) < len(weights):
        raise unreadable("The checkpoint holds the same keys twice, under different prefixes.")
    return bare


def as_float32(tensors: Weights) -> Weights:
    """Also checks the limits, before a view that only claims to be large is copied."""
    if len(tensors) > MAX_TENSORS or sum(map(Tensor.numel, tensors.values())) > MAX_WEIGHTS:
        raise LimitError(f"A model may have {MAX_TENSORS:,} tensors and {MAX_WEIGHTS:,} weights.")
    converted = {}
    for key, tensor in tensors.items():
        if len(key) > MAX_KEY_LENGTH:
            raise LimitError(f"The key {key[:50]}... is longer than {MAX_KEY_LENGTH} characters.")
        odd = tensor.is_complex() or tensor.is_quantized or tensor.is_meta or tensor.is_nested
        if odd or tensor.layout != torch.strided:
            raise unreadable(f"{key} is not a dense tensor of real numbers.")
        converted[key] = tensor.detach().float() if tensor.is_floating_point() else tensor
    return converted


def _unpickle(path: Path) -> Any:
    if zipfile.is_zipfile(path):
        with open_archive(path, DEFAULT_LIMITS) as archive:
            names = [name.partition("/")[2] for name in archive.namelist()]
        if "constants.pkl" in names or "archive_format" in names:
            raise unreadable(f"TorchScript and torch.export files hold code. {_EXPORT}")
    try:
        return load_saved(path, _STAND_INS)
    except Exception:
        raise unreadable(
            "The checkpoint is not a safetensors file, nor a whole torch.save file that holds only "
            f"tensors and plain values. If it is a pickled model: {_EXPORT}"
        ) from None


def _is_state_dict(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and bool(value)
        and all(isinstance(k, str) and isinstance(v, Tensor) for k, v in value.items())
    )


def _find_weights(saved: Any) -> Weights:
    if _is_state_dict(saved):
        return dict(saved)
    entries = saved if isinstance(saved, dict) else {"model": saved}
    found = [key for key in entries if isinstance(key, str) and _is_state_dict(entries[key])]
    found = [key for key in _WEIGHT_KEYS if key in found][:1] or found
    if len(found) == 1:
        return dict(entries[found[0]])
    if found:
        names = ", ".join(found)[:200]
        raise unreadable(f"The checkpoint holds several state dicts ({names}). Save one alone.")
    if any(isinstance(value, Inert) for value in entries.values()):
        raise unreadable(
            f"The checkpoint is a pickled model, and loading it would run code. {_EXPORT}"
        )
    raise unreadable("The checkpoint holds no state dict, at the top or under `state_dict`.")
