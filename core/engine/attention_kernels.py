"""`Attend` on one CPU core. x is [h, s, t], heads side by side; weights are [heads, entries].

Work on single numbers goes through the entries in one flat loop, with the row of each in `rows`.
A loop over each node's few entries would end where the processor does not expect it to.
"""

from typing import Any

import numpy as np

from core.engine.kernels import CSR, MATRIX, aligned, kernel
from core.engine.product_kernels import NO_FLOOR, gather, in_strips
from core.engine.simd import add_scaled, dot, load, store

_GRAPH = f"{MATRIX}, {CSR}, int32[::1]"


@kernel(f"({_GRAPH}, int64, float32)")
def logits(
    x: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    present: np.ndarray,
    rows: np.ndarray,
    heads: int,
    slope: float,
) -> np.ndarray:
    """leaky_relu(s_j + t_i), less the largest of node i."""
    if len(x) != len(starts) - 1:
        raise RuntimeError("attention takes one row for each node")
    out, split = aligned(heads, len(rows)), x.shape[1] - 2 * heads
    for head in range(heads):
        own, source, target = out[head], x[:, split + head], x[:, split + heads + head]
        peak = np.full(len(x), -np.inf, np.float32)
        for entry in range(len(rows)):
            node = np.uint32(rows[entry])
            raw = source[np.uint32(columns[entry])] + target[node]
            own[entry] = max(raw, np.float32(0)) + slope * min(raw, np.float32(0))
            peak[node] = max(peak[node], own[entry])
        for entry in range(len(rows)):
            own[entry] -= peak[np.uint32(rows[entry])]
    return out


@kernel(f"({_GRAPH}, {MATRIX})")
def attend(
    x: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    present: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Takes the exponentials of `logits` in `weights`, and leaves the attention there."""
    heads = len(weights)
    out = aligned(len(x), x.shape[1] - 2 * heads)
    width = out.shape[1] // heads
    for head in range(heads):
        own, total = weights[head], np.zeros(len(x), np.float32)
        for entry in range(len(rows)):
            total[np.uint32(rows[entry])] += own[entry] * present[entry]
        for entry in range(len(rows)):
            own[entry] *= present[entry] / total[np.uint32(rows[entry])]
        gather(head * width, (head + 1) * width, starts, columns, own, x, out[:0], NO_FLOOR, out)
    return out


@in_strips
def _send_back(
    strip: Any,
    x: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
    of_weights: np.ndarray,
    of_x: np.ndarray,
) -> None:
    for entry in range(len(rows)):
        source, pull = columns[entry], load(gradient, rows[entry], strip)
        of_weights[entry] += dot(pull, load(x, source, strip))
        store(of_x, source, strip, add_scaled(load(of_x, source, strip), weights[entry], pull))


@kernel(f"({_GRAPH}, {MATRIX}, float32, {MATRIX})")
def attend_backward(
    x: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    present: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    slope: float,
    gradient: np.ndarray,
) -> np.ndarray:
    heads, split, of_x = len(weights), gradient.shape[1], np.zeros_like(x)
    width = split // heads
    for head in range(heads):
        own, pulls = weights[head], np.zeros(len(rows), np.float32)
        _send_back(head * width, (head + 1) * width, x, columns, rows, own, gradient, pulls, of_x)
        mean = np.zeros(len(x), np.float32)
        for entry in range(len(rows)):
            mean[np.uint32(rows[entry])] += own[entry] * pulls[entry]
        source_score, target_score = np.uint32(split + head), np.uint32(split + heads + head)
        for entry in range(len(rows)):
            source, node = np.uint32(columns[entry]), np.uint32(rows[entry])
            active = np.float32(x[source, source_score] + x[node, target_score] > 0)
            pull = own[entry] * (pulls[entry] - mean[node]) * (slope + active - active * slope)
            of_x[source, source_score] += pull
            of_x[node, target_score] += pull
    return of_x
