"""`Attend` on a CPU, in one pass over the edges each way. x is [h, s, t], heads side by side.

Columns are unsigned, since loops that may wrap a negative index around do not vectorize.
"""

import numpy as np

from core.engine.kernels import kernel

_GRAPH = "float32[:, ::1], int32[::1], int32[::1], float32[:, ::1], float32"


@kernel(f"({_GRAPH}, float32[::1], float32[:, ::1])")
def attend(
    x: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    slope: float,
    present: np.ndarray,
    out: np.ndarray,
) -> None:
    """Adds to `out`, and fills `weights` [heads, entries] with the attention."""
    heads, split = len(weights), out.shape[1]
    width = split // heads
    for head in range(heads):
        own, first, last = weights[head], np.uint64(head * width), np.uint64((head + 1) * width)
        for node in range(len(x)):
            entries, peak, total = range(starts[node], starts[node + 1]), np.float32(-np.inf), 0.0
            for entry in entries:
                raw = x[columns[entry], split + head] + x[node, split + heads + head]
                own[entry] = raw if raw > 0 else slope * raw
                peak = max(peak, own[entry])
            for entry in entries:
                own[entry] = np.exp(own[entry] - peak) * present[entry]
                total += own[entry]
            for entry in entries:
                own[entry] = weight = np.float32(own[entry] / total)
                source = columns[entry]
                for k in range(first, last):
                    out[node, k] += weight * x[source, k]


@kernel(f"({_GRAPH}, float32[:, ::1], float32[:, ::1], float32[:, ::1])")
def attend_backward(
    x: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    slope: float,
    out: np.ndarray,
    gradient: np.ndarray,
    of_x: np.ndarray,
) -> None:
    """Adds to `of_x`."""
    heads, split = len(weights), out.shape[1]
    width = split // heads
    for head in range(heads):
        first, last = np.uint64(head * width), np.uint64((head + 1) * width)
        source_score, target_score = split + head, split + heads + head
        for node in range(len(x)):
            for entry in range(starts[node], starts[node + 1]):
                source, weight, pull = columns[entry], weights[head, entry], np.float32(0)
                for k in range(first, last):
                    pull += gradient[node, k] * (x[source, k] - out[node, k])
                for k in range(first, last):
                    of_x[source, k] += weight * gradient[node, k]
                active = x[source, source_score] + x[node, target_score] > 0
                pull *= weight if active else weight * slope
                of_x[source, source_score] += pull
                of_x[node, target_score] += pull
