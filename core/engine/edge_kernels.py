"""Message passing on one CPU core, with nothing stored for an edge but a number for each head.

Node values are [nodes, heads * width], and edge values are [heads, edges]. Each loop runs flat over
the edges: one over a node's few edges would end where the processor does not expect it to.
`extra` [edges, heads * width] may have no rows. Callers see to it that shapes and indices fit.
"""

from typing import Any

import numpy as np

from core.engine.kernels import MATRIX, aligned, helper, kernel
from core.engine.product_kernels import in_strips
from core.engine.simd import add_scaled, at_least, dot, load, store, where_above, zeros

_INDEX = "int32[::1]"
_MESSAGES = f"{MATRIX}, {_INDEX}, {_INDEX}, {MATRIX}, float32, {MATRIX}"
_PAIRS = f"{MATRIX}, {_INDEX}, {MATRIX}, {_INDEX}"
_SCORES = f"{_PAIRS}, {MATRIX}, float32, {MATRIX}"


@kernel("(int64[:], int64)")
def within(index: np.ndarray, count: int) -> np.ndarray:
    """The indices as the other kernels take them."""
    out, outside = np.empty(len(index), np.int32), False
    for edge in range(len(index)):
        out[edge] = index[edge]
        outside |= (index[edge] < 0) | (index[edge] >= count)
    if outside:
        raise IndexError
    return out


@helper
def _zeros(rows: int, width: int) -> np.ndarray:
    out = aligned(rows, width)
    out.reshape(-1)[:] = 0
    return out


@in_strips
def _send(strip: Any, messages: Any, weights: np.ndarray, out: np.ndarray) -> None:
    x, source, target, extra, floor = messages
    for edge in range(len(source)):
        message, node = load(x, source[edge], strip), target[edge]
        if len(extra):
            message = add_scaled(message, 1, load(extra, edge, strip))
        total = add_scaled(load(out, node, strip), weights[edge], at_least(message, floor))
        store(out, node, strip, total)


@kernel(f"({_MESSAGES}, int64, int64)")
def send(
    x: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    extra: np.ndarray,
    floor: float,
    weights: np.ndarray,
    nodes: int,
    columns: int,
) -> np.ndarray:
    """For each target, the weighted sum of maximum(x[source, :columns] + extra, floor)."""
    out, width = _zeros(nodes, columns), columns // len(weights)
    for head in range(len(weights)):
        messages = x, source, target, extra, floor
        _send(head * width, (head + 1) * width, messages, weights[head], out)
    return out


@in_strips
def _send_back(
    strip: Any,
    messages: Any,
    weights: np.ndarray,
    gradient: np.ndarray,
    of_x: np.ndarray,
    of_weights: np.ndarray,
) -> None:
    x, source, target, extra, floor = messages
    for edge in range(len(source)):
        node, pull = source[edge], load(gradient, target[edge], strip)
        message = load(x, node, strip)
        if len(extra):
            message = add_scaled(message, 1, load(extra, edge, strip))
        of_weights[edge] += dot(pull, at_least(message, floor))
        pull = where_above(message, floor, pull, zeros(strip))
        store(of_x, node, strip, add_scaled(load(of_x, node, strip), weights[edge], pull))


@kernel(f"({_MESSAGES}, {MATRIX})")
def send_gradients(
    x: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    extra: np.ndarray,
    floor: float,
    weights: np.ndarray,
    gradient: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """In x and in the weights."""
    of_x, of_weights = _zeros(*x.shape), np.zeros_like(weights)
    messages, width = (x, source, target, extra, floor), gradient.shape[1] // len(weights)
    for head in range(len(weights)):
        first, last = head * width, (head + 1) * width
        _send_back(first, last, messages, weights[head], gradient, of_x, of_weights[head])
    return of_x, of_weights


@in_strips
def _dots(strip: Any, pairs: Any, out: np.ndarray) -> None:
    a, i, b, j = pairs
    for edge in range(len(i)):
        out[edge] += dot(load(a, i[edge], strip), load(b, j[edge], strip))


@kernel(f"({_PAIRS}, int64)")
def dots(a: np.ndarray, i: np.ndarray, b: np.ndarray, j: np.ndarray, heads: int) -> np.ndarray:
    """a[i] . b[j]"""
    out, width = _zeros(heads, len(i)), a.shape[1] // heads
    for head in range(heads):
        _dots(head * width, (head + 1) * width, (a, i, b, j), out[head])
    return out


@in_strips
def _score(
    strip: Any, sums: Any, slope: float, query: np.ndarray, scores: np.ndarray, of_a: Any, of_b: Any
) -> None:
    """Adds to `scores`; or, with `of_a` and `of_b` to add to, takes them as its gradient."""
    a, i, b, j, extra = sums
    above = load(query, 0, strip)
    below = add_scaled(zeros(strip), slope, above)
    for edge in range(len(i)):
        total = add_scaled(load(a, i[edge], strip), 1, load(b, j[edge], strip))
        if len(extra):
            total = add_scaled(total, 1, load(extra, edge, strip))
        gain = where_above(total, 0, above, below)
        if len(of_a):
            store(of_a, i[edge], strip, add_scaled(load(of_a, i[edge], strip), scores[edge], gain))
            store(of_b, j[edge], strip, add_scaled(load(of_b, j[edge], strip), scores[edge], gain))
        else:
            scores[edge] += dot(gain, total)


@kernel(f"({_SCORES}, int64)")
def scores(
    a: np.ndarray,
    i: np.ndarray,
    b: np.ndarray,
    j: np.ndarray,
    extra: np.ndarray,
    slope: float,
    query: np.ndarray,
    heads: int,
) -> np.ndarray:
    """query . leaky_relu(a[i] + b[j] + extra)"""
    out, width, sums = _zeros(heads, len(i)), a.shape[1] // heads, (a, i, b, j, extra)
    for head in range(heads):
        _score(head * width, (head + 1) * width, sums, slope, query, out[head], a[:0], b[:0])
    return out


@kernel(f"({_SCORES}, {MATRIX})")
def score_gradients(
    a: np.ndarray,
    i: np.ndarray,
    b: np.ndarray,
    j: np.ndarray,
    extra: np.ndarray,
    slope: float,
    query: np.ndarray,
    gradient: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """In a and in b."""
    of_a, of_b, sums = _zeros(*a.shape), _zeros(*b.shape), (a, i, b, j, extra)
    width = a.shape[1] // len(gradient)
    for head in range(len(gradient)):
        _score(head * width, (head + 1) * width, sums, slope, query, gradient[head], of_a, of_b)
    return of_a, of_b
