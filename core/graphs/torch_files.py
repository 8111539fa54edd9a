"""Loads what `torch.save` wrote, without running any class or function that it names."""

import threading
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import serialization

_ALLOW_LIST_LOCK = threading.Lock()


class Inert:
    """Stands in for a pickled class or function, and only keeps the state that it is given."""

    state: Any = None

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


def load_saved(path: Path, stand_ins: Mapping[str, type]) -> Any:
    """`stand_ins` are by full name. What else torch does not trust by itself becomes `Inert`.

    A damaged file can raise nearly anything.
    """
    # The allow list is one for the process, and importing PyG puts its real classes on it.
    with _ALLOW_LIST_LOCK:
        allowed = serialization.get_safe_globals()
        serialization.clear_safe_globals()
        try:
            named = {}
            if zipfile.is_zipfile(path):  # torch cannot list the names in a file from before 1.6
                named = dict.fromkeys(serialization.get_unsafe_globals_in_checkpoint(path), Inert)
            with serialization.safe_globals([(c, n) for n, c in {**named, **stand_ins}.items()]):
                return torch.load(path, map_location="cpu", weights_only=True)
        finally:
            serialization.add_safe_globals(allowed)
