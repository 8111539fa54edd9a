"""How a step's arguments are written in JSON.

Numbers, text, null and lists stand for themselves. Anything else is an object with one key:
{"ref": "v3"}, {"weight": "constant0"}, {"tuple": [...]}, {"slice": [start, stop, step]},
{"dtype": "int64"} or {"symbol": "-inf"}.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ugprompt.errors import InputError

DTYPES = {name: getattr(torch, name) for name in ("bool", "uint8", "int32", "int64", "float32")}
SYMBOLS = {"...": ..., "inf": math.inf, "-inf": -math.inf, "nan": math.nan}


@dataclass(frozen=True, slots=True)
class Ref:
    """An input, or the result of an earlier step."""

    name: str


def encode(value: Any, store: Callable[[Tensor], str]) -> Any:
    """`store` keeps a tensor among the weights and returns its key."""
    match value:
        case Ref(name):
            return {"ref": name}
        case Tensor():
            return {"weight": store(value)}
        case list():
            return [encode(item, store) for item in value]
        case tuple():
            return {"tuple": encode(list(value), store)}
        case slice():
            return {"slice": encode([value.start, value.stop, value.step], store)}
        case torch.dtype() if value.is_floating_point:
            return {"dtype": "float32"}
        case torch.dtype():
            return {"dtype": next((k for k, v in DTYPES.items() if v == value), "int64")}
        case float() if not math.isfinite(value):
            return {"symbol": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case _ if value is ...:
            return {"symbol": "..."}
    raise InputError(f"A program cannot hold a {type(value).__name__}.", "cannot_record")


def decode(value: Any, weights: dict[str, Tensor]) -> Any:
    match value:
        case list():
            return [decode(item, weights) for item in value]
        case {"ref": str(name)}:
            return Ref(name)
        case {"weight": str(key)} if key in weights:
            return weights[key]
        case {"tuple": list(items)}:
            return tuple(decode(items, weights))
        case {"slice": [_, _, _] as bounds}:
            return slice(*decode(bounds, weights))
        case {"dtype": str(name)} if name in DTYPES:
            return DTYPES[name]
        case {"symbol": str(name)} if name in SYMBOLS:
            return SYMBOLS[name]
        case dict():
            raise InputError(f"The program's argument {value!r:.80} is unknown.", "invalid_program")
    return value
