"""An adapter as one safetensors file: its tensors, with a JSON description in the header."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from ugprompt.errors import InputError
from ugprompt.prompts.adapter import Adapter

FORMAT = 1


def save_adapter(adapter: Adapter, path: Path) -> None:
    description = {
        "format": FORMAT,
        "kind": adapter.kind,
        "settings": adapter.settings(),
        "hops": adapter.hops,
        "class_names": adapter.class_names,
    }
    tensors = {name: value.contiguous().clone() for name, value in adapter.state_dict().items()}
    save_file(tensors, path, {"prompt": json.dumps(description)})


def read_adapter(path: Path, kinds: Sequence[type[Adapter]]) -> Adapter:
    """Reads the file, which must hold one of `kinds`."""
    with safe_open(path, "pt") as file:
        description = json.loads(file.metadata()["prompt"])
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if description["format"] != FORMAT:
        raise InputError(f"The prompt has format {description['format']}: upgrade ugprompt.")
    build = next((kind for kind in kinds if kind.kind == description["kind"]), None)
    if build is None:
        raise InputError(
            f"A prompt of kind {description['kind']} changes more than the node features, "
            "so only the service can apply it."
        )
    with torch.random.fork_rng(devices=[]):
        adapter = build(**description["settings"])
    adapter.load_state_dict(tensors)
    adapter.hops, adapter.class_names = description["hops"], description["class_names"]
    return adapter.eval().requires_grad_(False)
