"""The token prompt as a stage, for kernels. Its input is the tokens, and x is a constant."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from core.engine.batch import Batch
from core.engine.kernels import MATRIX, kernel, transposed
from core.engine.product_kernels import NO_START, part_products
from core.engine.products import Weight, product
from core.engine.sparse import SparseMatrix
from ugprompt.prompts import Features


@dataclass
class AddTokens:
    """T -> (x + softmax(x T^T) T) W, as `TokenPrompt` and `Features` give it. W may be left out."""

    x: np.ndarray | SparseMatrix
    weight: Weight | None

    @classmethod
    def to(cls, x: Features, weight: Weight | None) -> Self:
        """Before a weight, sparse features stay sparse, and must have no gain or offset."""
        return cls(x.base if x.sparse and weight else x.dense().contiguous().numpy(), weight)

    def forward(self, tokens: np.ndarray, batch: Batch) -> tuple[np.ndarray, Any]:
        mix, x = softmax(product(self.x, transposed(tokens))), self.x
        if self.weight:
            x, tokens = self.weight.apply(x), self.weight.apply(tokens)
        return product(mix, tokens, x), (mix, tokens)

    def backward(self, gradient: np.ndarray, kept: Any) -> np.ndarray:
        mix, tokens = kept
        of_scores, of_tokens = product(gradient, transposed(tokens)), product(mix.T, gradient)
        _through_softmax(of_scores, mix)
        if self.weight:
            of_tokens = self.weight.transposed.apply(of_tokens)
        if isinstance(self.x, SparseMatrix):
            return of_tokens + product(self.x.transposed, of_scores).T
        return product(of_scores.T, self.x, of_tokens)


def add_own_tokens(x: np.ndarray, ptr: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """The rows from ptr[i] on get tokens[i]."""
    mix = softmax(part_products(x, ptr, np.ascontiguousarray(tokens.swapaxes(1, 2)), NO_START))
    return part_products(mix, ptr, tokens, x)


def softmax(scores: np.ndarray) -> np.ndarray:
    """Of each row, in place. NumPy's exponential vectorizes, and Numba's does not."""
    _subtract_peaks(scores)
    _divide_by_sums(np.exp(scores, out=scores))
    return scores


@kernel(f"({MATRIX},)")
def _subtract_peaks(scores: np.ndarray) -> None:
    for row in range(len(scores)):
        peak = scores[row, 0]
        for k in range(scores.shape[1]):
            peak = max(peak, scores[row, k])
        for k in range(scores.shape[1]):
            scores[row, k] -= peak


@kernel(f"({MATRIX},)")
def _divide_by_sums(scores: np.ndarray) -> None:
    for row in range(len(scores)):
        total = np.float32(0)
        for k in range(scores.shape[1]):
            total += scores[row, k]
        for k in range(scores.shape[1]):
            scores[row, k] /= total


@kernel(f"({MATRIX}, {MATRIX})")
def _through_softmax(gradient: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        mean = np.float32(0)
        for k in range(out.shape[1]):
            mean += gradient[row, k] * out[row, k]
        for k in range(out.shape[1]):
            gradient[row, k] = out[row, k] * (gradient[row, k] - mean)
