"""UGPrompt's losses with their gradients written out, for small batches on a CPU.

There, autograd's hundred tiny operations take as long as the model does.
"""

import numpy as np

from core.engine.dense import matrix_product
from core.engine.kernels import kernel

_MATRIX, _VECTOR = "float32[:, ::1]", "float32[::1]"
_WEIGHTS = f"{_MATRIX}, {_VECTOR}, {_MATRIX}, {_VECTOR}"


@kernel(f"({_MATRIX}, int64, {_WEIGHTS})")
def _judge(
    z: np.ndarray, plain: int, w1: np.ndarray, b1: np.ndarray, w2: np.ndarray, b2: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The discriminator's mean cross-entropy, where the first `plain` rows of z count as plain.

    Also its hidden units, and the gradients of its logits and of the hidden units' inputs.
    """
    hidden = matrix_product(z, w1.T.copy())
    loss, of_logits, of_hidden = 0.0, np.empty((1, len(z)), np.float32), np.empty_like(hidden)
    for row in range(len(z)):
        logit = b2[0]
        for unit in range(len(b1)):
            value = hidden[row, unit] + b1[unit]
            hidden[row, unit] = np.float32(0) if value < 0 else value
            logit += hidden[row, unit] * w2[0, unit]
        sign = -1.0 if row < plain else 1.0
        loss += np.logaddexp(0.0, sign * logit) / len(z)
        of_logits[0, row] = slope = np.float32(sign / (1 + np.exp(-sign * logit)) / len(z))
        for unit in range(len(b1)):
            of_hidden[row, unit] = slope * w2[0, unit] * np.float32(hidden[row, unit] > 0)
    return loss, hidden, of_logits, of_hidden


@kernel(f"({_MATRIX}, {_MATRIX}, {_WEIGHTS})")
def discriminator_gradients(
    plain: np.ndarray,
    prompted: np.ndarray,
    w1: np.ndarray,
    b1: np.ndarray,
    w2: np.ndarray,
    b2: np.ndarray,
) -> tuple[float, tuple[np.ndarray, ...]]:
    """Eq. 5, and its gradient in each of the four weights."""
    z = np.concatenate((plain, prompted))
    loss, hidden, of_logits, of_hidden = _judge(z, len(plain), w1, b1, w2, b2)
    of_w1, of_w2 = matrix_product(of_hidden.T.copy(), z), matrix_product(of_logits, hidden)
    of_b1 = matrix_product(np.ones_like(of_logits), of_hidden)[0]
    return loss, (of_w1, of_b1, of_w2, of_logits.sum(1))


@kernel(f"({_MATRIX}, float32, {_WEIGHTS})")
def adversarial_gradient(
    z: np.ndarray, weight: float, w1: np.ndarray, b1: np.ndarray, w2: np.ndarray, b2: np.ndarray
) -> tuple[float, np.ndarray]:
    """Eq. 6, and the gradient in z of `weight` times it."""
    loss, _, _, of_hidden = _judge(z, len(z), w1, b1, w2, b2)
    return loss, matrix_product(of_hidden * weight, w1)


@kernel(f"({_MATRIX}, int64[:, ::1], float64[::1], float64)")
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
        log_total = -np.inf
        for c in range(classes):
            log_total = np.logaddexp(log_total, logits[item, c])
        for c in range(classes):
            scores[item, c] = np.exp(logits[item, c] - log_total)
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
