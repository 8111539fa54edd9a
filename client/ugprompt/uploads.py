"""Turns what a user holds, such as a module, PyG data, a file or a folder, into a form's parts."""

import json
import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from ugprompt import npz

File = str | os.PathLike[str]
#: PyG `Data`, `Batch`, dataset or list; a dict of arrays; a file or folder; or a stored `Dataset`.
GraphSource = Any
Options = Mapping[str, Any]


def is_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


class Form(ExitStack):
    """A multipart form. Files are streamed from the disk, and are open until the form closes."""

    def __init__(self, config: dict[str, Any], **fields: str | None) -> None:
        super().__init__()
        self.parts: dict[str, tuple[str | None, IO[bytes] | bytes | str]] = {}
        self.add_text("config", json.dumps(given(config), default=_as_list))
        for name, value in fields.items():
            self.add_text(name, value)

    def add_text(self, name: str, value: str | None) -> None:
        if value is not None:
            self.parts[name] = None, value

    def add_file(self, name: str, file: File | None) -> None:
        if file is not None:
            path = Path(file).expanduser()
            if path.is_dir():
                scratch = self.enter_context(TemporaryDirectory())
                path = Path(shutil.make_archive(f"{scratch}/{name}", "zip", path))
            self.parts[name] = path.name, self.enter_context(path.open("rb"))

    def add_graphs(self, name: str, graphs: Any) -> None:
        if graphs is None or is_file(graphs):
            self.add_file(name, graphs)
        else:
            self.parts[name] = f"{name}.npz", npz.to_bytes(npz.pack(graphs))


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Leaves out what is None, so that the service's own defaults apply."""
    return {name: value for name, value in options.items() if value is not None}


def json_body(body: dict[str, Any], **headers: str) -> dict[str, Any]:
    """The arguments of a request with this body, which may hold arrays."""
    content = json.dumps(body, default=_as_list)
    return {"content": content, "headers": {"Content-Type": "application/json", **headers}}


def _as_list(value: Any) -> Any:
    """Class shares, node ids and labels often come as NumPy arrays or tensors."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")
    return value.tolist()
