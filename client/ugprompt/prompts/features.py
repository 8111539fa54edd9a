"""Node features that a prompt can change without building the changed matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(slots=True)
class Features:
    """base * gain + offset + the sum of mix @ tokens, with base [N, d] dense or sparse.

    Most models begin with a product x W, and (x + aT) W = x W + a (T W). So a sparse base stays
    sparse, and the gradient of a wide one is never formed.
    """

    base: Any  # a Tensor, or a sparse matrix with `shape`, `@`, `dense()` and `[rows]`
    gain: Tensor | None = None
    offset: Tensor | None = None
    terms: tuple[tuple[Tensor, Tensor], ...] = ()

    @property
    def sparse(self) -> bool:
        return not isinstance(self.base, Tensor)

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    def dense(self) -> Tensor:
        x = self.base.dense() if self.sparse else self.base
        if self.gain is not None:
            x = x * self.gain
        if self.offset is not None:
            x = x + self.offset
        for mix, tokens in self.terms:
            x = torch.addmm(x, mix, tokens)
        return x

    def project(self, weight: Tensor, product: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """The product with weight [d, k]. `product` may be a quicker `dense @ weight`."""
        product = product or (lambda dense: dense @ weight)
        if self.gain is not None:
            out = self.base @ (self.gain[:, None] * weight)
        else:
            out = self.base @ weight if self.sparse else product(self.base)
        if self.offset is not None:
            out = out + self.offset @ weight
        for mix, tokens in self.terms:
            out = torch.addmm(out, mix, product(tokens))
        return out

    def scaled(self, gain: Tensor) -> "Features":
        return Features(
            self.base,
            gain if self.gain is None else self.gain * gain,
            None if self.offset is None else self.offset * gain,
            tuple((mix, tokens * gain) for mix, tokens in self.terms),
        )

    def shifted(self, offset: Tensor) -> "Features":
        total = offset if self.offset is None else self.offset + offset
        return Features(self.base, self.gain, total, self.terms)

    def plus(self, mix: Tensor, tokens: Tensor) -> "Features":
        """Adds mix [N, r] @ tokens [r, d]."""
        return Features(self.base, self.gain, self.offset, (*self.terms, (mix, tokens)))

    def rows(self, index: Tensor) -> "Features":
        base = self.base[index] if self.sparse else self.base.index_select(0, index)
        terms = tuple((mix[index], tokens) for mix, tokens in self.terms)
        return Features(base, self.gain, self.offset, terms)
