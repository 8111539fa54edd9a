"""GAT's logits on one CPU core. x is [h, s, t], with the heads side by side in each."""

import numpy as np

from core.engine.kernels import MATRIX, VECTOR, aligned, kernel

_EDGES = f"{MATRIX}, int32[::1], int32[::1], float32"


@kernel(f"({_EDGES}, {VECTOR}, int64)")
def logits(
    x: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    slope: float,
    present: np.ndarray,
    heads: int,
) -> np.ndarray:
    """leaky_relu(s_j + t_i) [heads, edges], and minus infinity for an edge that is not present."""
    out = aligned(heads, len(source))
    for head in range(heads):
        s, t = x[:, head - 2 * heads], x[:, head - heads]
        for edge in range(len(source)):
            raw = s[np.uint32(source[edge])] + t[np.uint32(target[edge])]
            leaky = max(raw, np.float32(0)) + slope * min(raw, np.float32(0))
            out[head, edge] = leaky if present[edge] else np.float32(-np.inf)
    return out


@kernel(f"({_EDGES}, {MATRIX}, {MATRIX})")
def add_score_gradients(
    x: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    slope: float,
    gradient: np.ndarray,
    of_x: np.ndarray,
) -> None:
    heads = len(gradient)
    for head in range(heads):
        s, t = np.uint32(x.shape[1] - 2 * heads + head), np.uint32(x.shape[1] - heads + head)
        for edge in range(len(source)):
            j, i = np.uint32(source[edge]), np.uint32(target[edge])
            active = np.float32(x[j, s] + x[i, t] > 0)
            pull = gradient[head, edge] * (slope + active - active * slope)
            of_x[j, s] += pull
            of_x[i, t] += pull
