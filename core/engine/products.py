"""The products and gates that stages are made of, outside autograd.

A run of stages works on NumPy arrays with kernels, or on tensors with torch. Each function here
takes either kind, and gives the same kind back.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from core.engine.kernels import LINE_FLOATS
from core.engine.product_kernels import (
    NO_FLOOR,
    NO_START,
    dense_product,
    gate,
    shift,
    sparse_product,
)
from core.engine.sparse import SparseMatrix

Array = Any  # a NumPy array or a Tensor


def product(left: Any, right: Array, start: Array | None = None, relu: bool = False) -> Array:
    """relu(start + left @ right). `left` may be sparse, and `start` may be one row for all."""
    sparse = isinstance(left, SparseMatrix)
    if isinstance(right, Tensor):
        if sparse or start is None:
            out = left @ right if start is None else (left @ right).add_(start)
        else:
            out = torch.addmm(start, left, right)
        return out.relu_() if relu else out
    start, floor = NO_START if start is None else start, 0.0 if relu else NO_FLOOR
    if sparse:
        return sparse_product(*left.arrays, left.shape[1], right, start, floor)
    return dense_product(left, right, start, floor)


def shifted(x: Array, row: Array, relu: bool) -> Array:
    """relu(x + row)"""
    if isinstance(x, Tensor):
        return (x + row).relu_() if relu else x + row
    return shift(x, row[0], 0.0 if relu else NO_FLOOR)


def through_relu(gradient: Array, out: Array | None) -> Array:
    """Zeroes `gradient` where a ReLU's output is zero. No output means no ReLU."""
    if isinstance(out, Tensor):
        torch.ops.aten.threshold_backward.grad_input(gradient, out, 0, grad_input=gradient)
    elif out is not None:
        gate(gradient, out)
    return gradient


def side_by_side(left: Array, right: Array) -> Array:
    return (torch if isinstance(left, Tensor) else np).concatenate([left, right], 1)


class Constant:
    """A frozen matrix, or a vector as one row, for both kinds of run."""

    def __init__(self, values: Tensor) -> None:
        self.tensor = torch.atleast_2d(values).contiguous()

    def like(self, x: Array) -> Array:
        return self.tensor if isinstance(x, Tensor) else self.array

    @cached_property
    def array(self) -> np.ndarray:
        # Rows of an odd number of cache lines do not evict each other, however many there are.
        width = self.tensor.shape[1]
        lines = -(-width // LINE_FLOATS) | 1
        return F.pad(self.tensor, (0, lines * LINE_FLOATS - width)).numpy()[:, :width]


class Weight(Constant):
    """A frozen matrix [in, out], and a bias."""

    def __init__(self, matrix: Tensor, bias: Tensor | None = None) -> None:
        super().__init__(matrix)
        self._bias = None if bias is None else Constant(bias)

    @cached_property
    def transposed(self) -> "Weight":
        return Weight(self.tensor.t())

    def apply(self, x: Array, relu: bool = False) -> Array:
        """relu(x @ matrix + bias)"""
        return product(x, self.like(x), self._bias and self._bias.like(x), relu)
