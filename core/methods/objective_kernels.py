"""UGPrompt's losses with their gradients written out, for one CPU core.

On a small batch, autograd's hundred tiny operations take as long as the model does.
"""

import numpy as np

from core.engine.kernels import MATRIX, VECTOR, aligned, helper, kernel, transposed
from core.engine.product_kernels import NO_FLOOR, dense_product

PLAIN, PROMPTED = -1.0, 1.0  # the sign that makes a logit an error
CACHED_ITEMS = 192
_WEIGHTS = f"{MATRIX}, {VECTOR}, {MATRIX}, {VECTOR}"


@helper
def _times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return dense_product(left, right, right[:0], NO_FLOOR)


@kernel(f"({MATRIX}, float64, float64, {_WEIGHTS})")
def _judge(
    z: np.ndarray,
    sign: float,
    share: float,
    w1: np.ndarray,
    b1: np.ndarray,
    w2: np.ndarray,
    b2: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The discriminator's cross-entropy times `share`, where z counts as PLAIN or PROMPTED.

    Also its hidden units [units, items], and the gradients of its logits and of the units' inputs.
    """
    hidden = _times(w1, transposed(z))
    for unit in range(len(b1)):
        for item in range(len(z)):
            value = hidden[unit, item] + b1[unit]
            hidden[unit, item] = np.float32(0) if value < 0 else value
    loss, of_logits = 0.0, _times(w2, hidden)
    for item in range(len(z)):
        error = sign * (of_logits[0, item] + b2[0])
        odds = np.exp(-abs(error))
        loss += share * (max(error, 0.0) + np.log(1 + odds))
        of_logits[0, item] = share * sign * (1.0 if error > 0 else odds) / (1 + odds)
    of_hidden = aligned(len(b1), len(z))
    for unit in range(len(b1)):
        for item in range(len(z)):
            active = np.float32(hidden[unit, item] > 0)
            of_hidden[unit, item] = of_logits[0, item] * w2[0, unit] * active
    return loss, hidden, of_logits, of_hidden


@kernel(f"({MATRIX}, {MATRIX}, {_WEIGHTS})")
def discriminator_gradients(
    plain: np.ndarray,
    prompted: np.ndarray,
    w1: np.ndarray,
    b1: np.ndarray,
    w2: np.ndarray,
    b2: np.ndarray,
) -> tuple[float, tuple[np.ndarray, ...]]:
    """Eq. 5, and its gradient in each of the four weights."""
    total, share = 0.0, 1 / (len(plain) + len(prompted))
    of_w1, of_b1 = np.zeros_like(w1), np.zeros_like(b1)
    of_w2, of_b2 = np.zeros_like(w2), np.zeros_like(b2)
    for every, sign in ((plain, PLAIN), (prompted, PROMPTED)):
        for top in range(0, len(every), CACHED_ITEMS):
            z = every[top : top + CACHED_ITEMS]
            loss, hidden, of_logits, of_hidden = _judge(z, sign, share, w1, b1, w2, b2)
            total, of_w1 = total + loss, dense_product(of_hidden, z, of_w1, NO_FLOOR)
            for unit in range(len(b1)):
                of_bias = of_weight = np.float32(0)
                for item in range(len(z)):
                    of_bias += of_hidden[unit, item]
                    of_weight += hidden[unit, item] * of_logits[0, item]
                of_b1[unit] += of_bias
                of_w2[0, unit] += of_weight
            of_b2[0] += of_logits.sum()
    return total, (of_w1, of_b1, of_w2, of_b2)


@kernel(f"({MATRIX}, float32, {_WEIGHTS})")
def adversarial_gradient(
    z: np.ndarray, weight: float, w1: np.ndarray, b1: np.ndarray, w2: np.ndarray, b2: np.ndarray
) -> tuple[float, np.ndarray]:
    """Eq. 6, and the gradient in z of `weight` times it."""
    total, of_z = 0.0, np.empty(z.size, np.float32)
    for top in range(0, len(z), CACHED_ITEMS):
        part = z[top : top + CACHED_ITEMS]
        loss, _, _, of_hidden = _judge(part, PLAIN, 1 / len(z), w1, b1, w2, b2)
        total, into = total + loss, of_z[top * z.shape[1] :]
        for k, value in enumerate(_times(of_hidden.T, w1).ravel()):
            into[k] = weight * value
    return total, of_z.reshape(z.shape)


@kernel(f"({MATRIX}, int64[:, ::1], float64[::1], float64)")
def class_gradient(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, diversity_weight: float
) -> tuple[float, float, np.ndarray]:
    """Eq. 3 or 8, Eq. 4, and the gradient in the logits of their weighted sum.

    Each row of `labels` [kinds, items] has one of `weights`; -1 is no label.
    """
    count, classes = logits.shape
    scores, shares = np.empty((count, classes)), np.zeros(classes)
    gradient, consistency, diversity = np.zeros((count, classes), np.float32), 0.0, 0.0
    for item in range(count):
        peak, total = logits[item, 0], 0.0
        for c in range(classes):
            peak = max(peak, logits[item, c])
        for c in range(classes):
            scores[item, c] = np.exp(logits[item, c] - peak)
            total += scores[item, c]
        log_total = peak + np.log(total)
        for c in range(classes):
            scores[item, c] /= total
            shares[c] += scores[item, c] / count
        for kind in range(len(weights)):
            label, weight = labels[kind, item], weights[kind] / count
            if label >= 0:
                consistency += weight * (log_total - logits[item, label])
                for c in range(classes):
                    gradient[item, c] += weight * (scores[item, c] - (c == label))
    log_shares = np.empty(classes)
    for c in range(classes):
        log_shares[c] = np.log(shares[c] + 1e-12)
        diversity += shares[c] * log_shares[c]
    for item in range(count):
        mean = 0.0
        for c in range(classes):
            mean += scores[item, c] * log_shares[c]
        for c in range(classes):
            gradient[item, c] += diversity_weight / count * scores[item, c] * (log_shares[c] - mean)
    return consistency, diversity, gradient
