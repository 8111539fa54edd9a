"""The edge kernels for autograd. Each raises `UnfitError` for arguments that it cannot take.

Node values are [nodes, width] or [nodes, heads, width], as PyG's layers hold them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from core.engine import edge_kernels as kernels
from core.engine.kernels import uses_kernels
from core.engine.product_kernels import NO_FLOOR, NO_START
from core.engine.softmax import softmax_by, through_softmax

#: From the gradient in an operation's result to those in its inputs.
Backward = Callable[[Tensor], tuple[Tensor, ...]]


class UnfitError(Exception):
    pass


def send(
    x: Tensor, source: Tensor, extra: Any, relu: bool, weight: Any, target: Tensor, nodes: Any
) -> Tensor:
    """For each target, the sum of weight * relu(x[source] + extra). Those two may be None."""
    values = _nodes(x)
    _require(type(nodes) is int and 0 < nodes < 2**31)
    j, i = _edges(source, len(values), target, nodes)
    if weight is None:
        weights = np.ones((1, len(j)), np.float32)
    else:
        shapes = (len(j), *x.shape[1:-1], 1), (len(j), *[1] * (x.dim() - 1))
        _require(_is_floats(weight) and weight.shape in shapes)
        weights = _by_head(weight)
    messages = values, j, i, _extra(extra, len(j), x), 0.0 if relu else NO_FLOOR, weights

    def backward(gradient: Tensor) -> tuple[Tensor, ...]:
        of_x, of_weights = kernels.send_gradients(*messages, _matrix(gradient))
        return _like(of_x, x), *([] if weight is None else [_like(of_weights.T, weight)])

    out = _like(kernels.send(*messages, nodes, values.shape[1]), x)
    return _result(out, backward, x, *([] if weight is None else [weight]))


def average(
    x: Tensor, source: Tensor, extra: Any, relu: bool, weight: Any, target: Tensor, nodes: Any
) -> Tensor:
    total = send(x, source, extra, relu, weight, target, nodes)
    return total / target.bincount(minlength=nodes).clamp_(min=1).view(-1, *[1] * (x.dim() - 1))


def dots(a: Tensor, first: Tensor, b: Tensor, second: Tensor) -> Tensor:
    """(a[first] * b[second]).sum(-1)"""
    left, i, right, j = _pairs(a, first, b, second)

    def backward(gradient: Tensor) -> tuple[Tensor, ...]:
        weighted, width = (NO_START, NO_FLOOR, _by_head(gradient)), left.shape[1]
        of_a = kernels.send(right, j, i, *weighted, len(left), width)
        return _like(of_a, a), _like(kernels.send(left, i, j, *weighted, len(right), width), b)

    out = kernels.dots(left, i, right, j, a.shape[1:-1].numel())
    return _result(_by_edge(out, a.shape[1:-1]), backward, a, b)


def scores(
    a: Tensor, first: Tensor, b: Tensor, second: Tensor, extra: Any, slope: Any, query: Any
) -> Tensor:
    """(leaky_relu(a[first] + b[second] + extra, slope) * query).sum(-1)"""
    pairs = _pairs(a, first, b, second)
    _require(type(slope) is float and query is not None)
    sums = *pairs, _extra(extra, len(pairs[1]), a), slope, _extra(query, 1, a)

    def backward(gradient: Tensor) -> tuple[Tensor, ...]:
        of_a, of_b = kernels.score_gradients(*sums, _by_head(gradient))
        return _like(of_a, a), _like(of_b, b)

    out = kernels.scores(*sums, a.shape[1:-1].numel())
    return _result(_by_edge(out, a.shape[1:-1]), backward, a, b)


def softmax(values: Tensor, index: Tensor, count: Any) -> Tensor:
    """Over the rows that have the same index."""
    _require(_is_floats(values) and type(count) is int and 0 < count < 2**31)
    groups = _index(index, count)
    _require(values.shape[:1] == groups.shape)
    out = softmax_by(_by_head(values).copy(), groups, count)

    def backward(gradient: Tensor) -> tuple[Tensor, ...]:
        return (_like(through_softmax(_by_head(gradient), out, groups, count).T, values),)

    return _result(_by_edge(out, values.shape[1:]), backward, values)


def _result(out: Tensor, backward: Backward, *inputs: Tensor) -> Tensor:
    wanted = any(value.requires_grad for value in inputs)
    return _Computed.apply([out, backward], *inputs) if wanted else out


class _Computed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, done: list[Any], *inputs: Tensor) -> Tensor:
        out, context.go_back = done
        return out.detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, *context.go_back(gradient)


def _require(condition: bool) -> None:
    if not condition:
        raise UnfitError


def _is_floats(value: Any) -> bool:
    return isinstance(value, Tensor) and uses_kernels(value) and value.numel() > 0


def _nodes(x: Any) -> np.ndarray:
    _require(_is_floats(x) and x.dim() in (2, 3))
    return _matrix(x)


def _index(index: Any, count: int) -> np.ndarray:
    _require(isinstance(index, Tensor) and index.dtype is torch.int64 and index.dim() == 1)
    try:
        return kernels.within(index.numpy(), count)
    except IndexError:
        raise UnfitError from None


def _edges(first: Any, rows: int, second: Any, other_rows: int) -> tuple[np.ndarray, np.ndarray]:
    i, j = _index(first, rows), _index(second, other_rows)
    _require(len(i) == len(j) > 0)
    return i, j


def _pairs(a: Tensor, first: Tensor, b: Tensor, second: Tensor) -> tuple[np.ndarray, ...]:
    left, right = _nodes(a), _nodes(b)
    _require(a.shape[1:] == b.shape[1:])
    i, j = _edges(first, len(left), second, len(right))
    return left, i, right, j


def _extra(value: Any, rows: int, x: Tensor) -> np.ndarray:
    """A constant with rows like those of x."""
    if value is None:
        return NO_START
    _require(_is_floats(value) and not value.requires_grad and value.shape == (rows, *x.shape[1:]))
    return _matrix(value)


def _matrix(value: Tensor) -> np.ndarray:
    return np.ascontiguousarray(value.detach().numpy()).reshape(value.shape[0], -1)


def _by_head(value: Tensor) -> np.ndarray:
    return np.ascontiguousarray(value.detach().numpy().reshape(value.shape[0], -1).T)


def _by_edge(values: np.ndarray, heads: torch.Size) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values.T).reshape(-1, *heads))


def _like(rows: np.ndarray, value: Tensor) -> Tensor:
    return torch.from_numpy(rows.reshape(-1, *value.shape[1:]))
