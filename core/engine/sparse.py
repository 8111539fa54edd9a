"""CSR matrices whose product with a dense matrix is quick and repeatable on CPU and GPU."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from core.engine import kernels


class Pattern:
    """Where a CSR matrix has entries. Indices are int32; an entry may repeat."""

    def __init__(self, starts: Tensor, columns: Tensor, width: int) -> None:
        self.starts, self.columns = starts, columns
        self.shape = (starts.shape[0] - 1, width)

    @classmethod
    def of(cls, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> tuple[Self, Tensor]:
        """The pattern of the listed entries, and the order in which it holds them."""
        if rows.is_cpu:
            starts, order = map(torch.from_numpy, kernels.group(rows.numpy(), shape[0]))
        else:
            in_order, order = rows.sort(stable=True)
            every_row = torch.arange(shape[0] + 1, dtype=torch.int32, device=rows.device)
            starts = torch.searchsorted(in_order, every_row, out_int32=True)
        return cls(starts, columns.index_select(0, order), shape[1]), order

    @cached_property
    def rows(self) -> Tensor:
        count = self.columns.shape[0]
        if self.starts.is_cpu:
            return torch.from_numpy(kernels.owners(self.starts.numpy(), count))
        entries = torch.arange(count, dtype=torch.int32, device=self.starts.device)
        return torch.searchsorted(self.starts[1:], entries, right=True, out_int32=True)

    @cached_property
    def transposed(self) -> tuple["Pattern", Tensor]:
        return Pattern.of(self.columns, self.rows, (self.shape[1], self.shape[0]))

    def product(self, values: Tensor | None, dense: Tensor) -> Tensor:
        # A weighted bag of embeddings is a CSR product, several times faster than torch.sparse's.
        return torch.embedding_bag(
            dense.contiguous(), self.columns, self.starts, False, 0, False, values, True
        )[0]

    def row_sums(self, values: Tensor) -> Tensor:
        return self.product(values, values.new_ones(self.shape[1], 1)).view(-1)

    def entry_dots(self, left: Tensor, right: Tensor) -> Tensor:
        """left[i] . right[j] for each entry (i, j): the gradient of `product` in its values."""
        return torch.ops.aten._embedding_bag_per_sample_weights_backward.default(
            left, right, self.columns, self.starts, self.rows, 0
        )


class SparseMatrix:
    """A constant: gradients flow to the dense side of a product alone. No values means ones."""

    def __init__(self, pattern: Pattern, values: Tensor | None) -> None:
        self.pattern, self.values, self.shape = pattern, values, pattern.shape

    @classmethod
    def of(cls, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> Self:
        pattern, order = Pattern.of(rows.int().contiguous(), columns.int(), shape)
        return cls(pattern, values.index_select(0, order))

    @cached_property
    def transposed(self) -> "SparseMatrix":
        pattern, order = self.pattern.transposed
        values = None if self.values is None else self.values.index_select(0, order)
        return SparseMatrix(pattern, values)

    @cached_property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The starts, columns and values, for kernels."""
        assert self.values is not None
        return self.pattern.starts.numpy(), self.pattern.columns.numpy(), self.values.numpy()

    def __matmul__(self, dense: Tensor) -> Tensor:
        if dense.requires_grad:
            return _Product.apply(dense, self)
        return self.pattern.product(self.values, dense)

    def __getitem__(self, rows: Tensor) -> "SparseMatrix":
        first, last = self.pattern.starts[rows], self.pattern.starts[rows + 1]
        starts = torch.cat([first.new_zeros(1), (last - first).cumsum(0, dtype=torch.int32)])
        entries = (first - starts[:-1]).repeat_interleave(last - first)
        entries += torch.arange(len(entries), dtype=torch.int32, device=entries.device)
        pattern = Pattern(starts, self.pattern.columns.index_select(0, entries), self.shape[1])
        values = None if self.values is None else self.values.index_select(0, entries)
        return SparseMatrix(pattern, values)

    def dense(self) -> Tensor:
        out = torch.zeros(self.shape, device=self.pattern.starts.device)
        values = out.new_ones(()) if self.values is None else self.values
        return out.index_put_((self.pattern.rows, self.pattern.columns), values, accumulate=True)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dense: Tensor, matrix: SparseMatrix) -> Tensor:
        context.matrix = matrix
        return matrix @ dense.detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.matrix.transposed @ gradient, None
