"""Users' arrays as the types that the engine takes."""

from typing import Any

import numpy as np

from core.graphs.limits import GraphLimits
from ugprompt.errors import InputError

NOT_FINITE = "NaN, infinite, or too large for float32"


def as_floats(array: np.ndarray, name: str) -> np.ndarray:
    """Float32, in which too large a number has become infinite: check that afterwards."""
    if array.dtype == np.float32:
        return np.ascontiguousarray(array)
    _require_numbers(array, name)
    with np.errstate(all="ignore"):
        return np.ascontiguousarray(array, dtype=np.float32)


def as_indices(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind != "i":
        _require_numbers(array, name)
        with np.errstate(all="ignore"):
            wrong = array.astype(np.int64) != array
        if wrong.any():
            at = first(wrong)
            raise InputError(f"{name}{subscript(at)} is {array[at]}, but must be a whole number.")
    return np.ascontiguousarray(array, dtype=np.int64)


def as_names(values: Any, name: str, count: int | None, limits: GraphLimits) -> list[str]:
    """Ids or names, from a list or an array of text or whole numbers."""
    if isinstance(values, np.ndarray):
        if values.ndim != 1 or values.dtype.kind not in "USOiu":
            raise InputError(f"{name} must be a flat list of texts or whole numbers.")
        limits.check("nodes", len(values))
    if count is not None and len(values) != count:
        raise InputError(f"{name} has {len(values)} entries, but {count} are needed.")
    try:
        if isinstance(values, np.ndarray):
            values = values.tolist()
        names = [value.decode() if isinstance(value, bytes) else str(value) for value in values]
        joined = "".join(names).encode()
    except (UnicodeError, SystemError):
        raise InputError(f"{name} holds text that is not valid Unicode.") from None
    if b"\0" in joined:
        raise InputError(f"{name} holds a NUL character.")
    longest = max(map(len, names), default=0)
    limits.check("name_characters", longest)
    limits.check("unpacked_bytes", longest * len(names))  # they are stored at one width
    return names


def first(mask: np.ndarray) -> tuple[int, ...]:
    """The position of the first true entry."""
    return tuple(int(index) for index in np.unravel_index(mask.argmax(), mask.shape))


def subscript(position: tuple[int, ...]) -> str:
    return "".join(f"[{index}]" for index in position)


def _require_numbers(array: np.ndarray, name: str) -> None:
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, but its type is {array.dtype}.")
