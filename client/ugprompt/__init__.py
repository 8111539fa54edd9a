"""Client of a ugprompt service, which adapts a frozen GNN to shifted graphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ugprompt.client import Client
    from ugprompt.connection import ServiceError, UnreachableError
    from ugprompt.errors import InputError
    from ugprompt.local import LocalPrompt
    from ugprompt.program.export import export
    from ugprompt.waiting import JobError

__all__ = [
    "Client",
    "InputError",
    "JobError",
    "LocalPrompt",
    "ServiceError",
    "UnreachableError",
    "export",
]

# Imported on first use: `export` needs torch, and `ugprompt --help` needs none of them.
_HOMES = {
    "Client": "client",
    "InputError": "errors",
    "JobError": "waiting",
    "LocalPrompt": "local",
    "ServiceError": "connection",
    "UnreachableError": "connection",
    "export": "program.export",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ugprompt' has no attribute {name!r}")
    return getattr(import_module(f"ugprompt.{_HOMES[name]}"), name)
