"""Loads what `torch.save` wrote, without running any class or function that it names."""

import threading
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import serialization
from torch._weights_only_unpickler import _get_allowed_globals

_ALLOW_LIST_LOCK = threading.Lock()
# Torch trusts these, yet with them a few bytes can ask for gigabytes, as `bytearray(n)` does.
_ALLOCATORS = (
    "builtins.bytearray",
    "builtins.set",
    "collections.Counter",
    "_codecs.encode",
    "torch._utils._rebuild_device_tensor_from_cpu_tensor",
)


class Inert:
    """Stands in for a pickled class or function, and only keeps the state that it is given."""

    state: Any = None

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


def load_saved(path: Path, stand_ins: Mapping[str, type]) -> Any:
    """`stand_ins` are by full name. Allocators, and what torch does not trust, become `Inert`.

    A damaged file can raise nearly anything.
    """
    # The allow list is one for the process, and importing PyG puts its real classes on it.
    with _ALLOW_LIST_LOCK:
        allowed = serialization.get_safe_globals()
        serialization.clear_safe_globals()
        trusted = _get_allowed_globals()  # torch has no public way to trust less
        allocators = {name: trusted.pop(name) for name in _ALLOCATORS}
        try:
            named = dict.fromkeys(_ALLOCATORS, Inert)
            if zipfile.is_zipfile(path):  # torch cannot list the names in a file from before 1.6
                named |= dict.fromkeys(serialization.get_unsafe_globals_in_checkpoint(path), Inert)
            safe: list[Any] = [(kind, name) for name, kind in {**named, **stand_ins}.items()]
            with serialization.safe_globals(safe):
                return torch.load(path, map_location="cpu", weights_only=True)
        finally:
            trusted.update(allocators)
            serialization.add_safe_globals(allowed)
