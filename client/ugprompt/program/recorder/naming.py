"""What the functions that torch reports mean, and what a program calls them."""

import inspect
from collections.abc import Callable
from typing import Any

from torch import Tensor

SIZES = {"size", "shape", "__len__", "numel", "nelement"}
CASTS = {
    *("to", "type", "type_as", "cpu", "cuda", "contiguous", "as_tensor"),
    *("bool", "int", "long", "half", "float", "double"),
}
_STATIC = {
    *("dim", "ndim", "ndimension", "dtype", "device", "layout", "stride", "data_ptr"),
    *("requires_grad", "requires_grad_", "retain_grad", "register_hook", "grad_fn"),
    *("__repr__", "__format__", "__hash__"),
}
# One spelling for each operation, so that the engine recognizes it.
_SPELLINGS = {
    "__getitem__": "getitem",
    "__setitem__": "setitem",
    "__iand__": "Tensor.__and__",
    "__ior__": "Tensor.__or__",
    "__pow__": "Tensor.pow",
    "__ipow__": "Tensor.pow",
    "__eq__": "Tensor.eq",
    "__rtruediv__": "Tensor.__rdiv__",
    "T": "Tensor.t",
    "data": "detach",
    "zero": "zeros_like",
    "empty": "zeros",
    "empty_like": "zeros_like",
    "new_empty": "Tensor.new_zeros",
    "log_sigmoid": "logsigmoid",
    **{name: name for name in ("relu", "tanh", "sigmoid", "softmax", "log_softmax", "fill")},
}


def names_of(function: Any) -> tuple[str, str]:
    """The function's own name, and that of the operation that does the same out of place."""
    name = function.__name__
    if name == "__get__":
        name = getattr(function.__self__, "__name__", "property")
    pure = name if name.startswith("__") else name.removesuffix("_")
    is_method = getattr(Tensor, name, None) is function or "Tensor" in function.__qualname__
    return name, _SPELLINGS.get(pure, f"Tensor.{pure}" if is_method else pure)


def is_in_place(name: str) -> bool:
    return name in ("__setitem__", "__iand__", "__ior__", "__ipow__") or (
        name.endswith("_") and not name.endswith("__")
    )


def is_static(name: str) -> bool:
    """Whether the answer is the same for every graph, or matters to no result."""
    return name in _STATIC or (name.startswith("is_") and name != "is_nonzero")


def holds_tensors(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(holds_tensors, value))
    return isinstance(value, Tensor)


def drops(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    given = dict(zip(("input", "p", "training"), args, strict=False)) | kwargs
    return bool(given["p"] and given.get("training", given.get("train")))


def reads_a_whole_number(name: str, result: Any) -> bool:
    return name in ("item", "__int__", "__index__") and type(result) is int


def reason_for_reading(name: str, place: str) -> str:
    if name in ("numpy", "__array__", "tolist"):
        return f"it leaves torch for NumPy or a list at {place}"
    if name in ("item", "__float__"):
        return f"it reads a tensor's value into Python at {place}. Keep it a tensor"
    return f"it branches on a tensor's values at {place}. Use torch.where"


def arguments(function: Callable[..., Any], given: dict[str, Any]) -> tuple[Any, ...]:
    """All by position, without the defaults at the end."""
    parameters = list(inspect.signature(function).parameters.values())
    while parameters and given[parameters[-1].name] is parameters[-1].default:
        parameters.pop()
    return tuple(given[parameter.name] for parameter in parameters)
