"""Bounds the memory and time of a trial run. A table of allowed operations bounds neither."""

import time
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ugprompt.errors import LimitError

MAX_TENSOR_VALUES = 2**25
MAX_TOTAL_VALUES = 2**29
MAX_PIECES = 4096
MAX_SECONDS = 20

aten = torch.ops.aten


class Budget(TorchDispatchMode):
    """Works out the size of each of torch's kernels' results before the kernel runs.

    `allowance` is the size of the largest weight, of which a copy is no fault.
    """

    def __init__(self, allowance: int) -> None:
        super().__init__()
        self._largest = max(MAX_TENSOR_VALUES, allowance)
        self._left = MAX_TOTAL_VALUES + 16 * allowance
        self._deadline = time.thread_time() + MAX_SECONDS

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        size = _result_size(func, args, kwargs)
        self._left -= 0 if func.is_view else size
        if size > self._largest or self._left < 0:
            raise LimitError(
                f"The program asks for too much memory: {size:,} values in {func.name()}, on a few "
                f"small graphs. The limits are {self._largest:,} in one tensor and "
                f"{MAX_TOTAL_VALUES:,} in all."
            )
        if time.thread_time() > self._deadline:
            raise LimitError(f"The program takes over {MAX_SECONDS} s on a few small graphs.")
        return func(*args, **kwargs)


def _result_size(func: Any, args: Any, kwargs: dict[str, Any]) -> int:
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
    if torch.Tag.pointwise in func.tags and tensors:
        return torch.broadcast_tensors(*tensors)[0].numel()
    if func is aten._scaled_dot_product_flash_attention_for_cpu.default:
        # It never stores its attention matrix, but takes the time to work it out.
        return args[0].numel() * args[1].shape[-2] // max(1, args[0].shape[-1])
    if func in (aten.unbind.int, aten.split.Tensor) and _pieces(func, *args) > MAX_PIECES:
        raise LimitError(f"The program splits a tensor into more than {MAX_PIECES:,} pieces.")
    if func is aten.repeat_interleave.Tensor:
        return int(args[0].double().abs().sum())
    if func is aten.index.Tensor:
        args = (args[0], [part for index in args[1] for part in _positions(index)])
    elif (
        torch.Tag.dynamic_output_shape in func.tags or torch.Tag.data_dependent_output in func.tags
    ):
        # These pick entries, or their positions.
        return torch.broadcast_tensors(*tensors)[0].numel() * max(1, tensors[0].dim())
    args, kwargs = tree_map_only(Tensor, lambda tensor: tensor.to("meta"), (args, kwargs))
    if "device" in kwargs:
        kwargs["device"] = "meta"
    results = tree_leaves(func(*args, **kwargs))
    return sum(result.numel() for result in results if isinstance(result, Tensor))


def _pieces(func: Any, tensor: Tensor, *rest: int) -> int:
    length, dim, *_ = (1, *rest, 0) if func is aten.unbind.int else (*rest, 0)
    return tensor.shape[dim] // max(1, length)


def _positions(index: Tensor | None) -> tuple[Tensor | None, ...]:
    is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
    return index.nonzero(as_tuple=True) if index is not None and is_mask else (index,)
