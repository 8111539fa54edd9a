"""Dense products with frozen weights, which are most of a step's arithmetic."""

from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from core.engine.kernels import kernel
from core.engine.simd import LANES, add_scaled, load, store

# torch's BLAS leaves AVX-512 unused on some processors, and applies bias and ReLU in passes of
# their own. With narrower registers, or with several threads, it is the better choice.
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
LEAST_ROWS = 16
LEAST_COLUMNS = 17  # narrower weights are not worth padding to a tile
CACHED_ROWS = 240  # of x, which are read again for each strip of the weight


class Weight:
    """A frozen matrix [in, out], and a bias."""

    def __init__(self, matrix: Tensor, bias: Tensor | None = None) -> None:
        self.matrix, self.bias, self._arrays = matrix.contiguous(), bias, None
        if HAS_AVX512 and matrix.is_cpu and matrix.shape[1] >= LEAST_COLUMNS:
            start = torch.zeros(matrix.shape[1]) if bias is None else bias
            spare = (0, max(0, LANES - matrix.shape[1]))
            self._arrays = F.pad(self.matrix, spare).numpy(), F.pad(start, spare).numpy()[None]

    @cached_property
    def transposed(self) -> "Weight":
        return Weight(self.matrix.t())

    def apply(self, x: Tensor, relu: bool = False) -> Tensor:
        """relu(x @ matrix + bias), outside autograd."""
        rows, width = x.shape
        arrays = self._arrays
        if (
            not arrays
            or rows < LEAST_ROWS
            or width != len(arrays[0])
            or torch.get_num_threads() > 1
        ):
            out = x @ self.matrix if self.bias is None else torch.addmm(self.bias, x, self.matrix)
            return out.relu_() if relu else out
        out = torch.empty(rows, arrays[0].shape[1])
        _tiles(x.contiguous().numpy(), *arrays, 0.0 if relu else -np.inf, out.numpy())
        return out[:, : self.matrix.shape[1]] if self.matrix.shape[1] < LANES else out


@kernel("(float32[:, ::1], float32[:, ::1], float32[:, ::1], float32, float32[:, ::1])")
def _tiles(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, floor: float, out: np.ndarray
) -> None:
    """Sums 6 rows by 64 columns at a time. At the edges, a tile overlaps the one before it."""
    for block in range(0, len(x), CACHED_ROWS):
        for strip in range(0, weight.shape[1], LANES):
            column = min(strip, weight.shape[1] - LANES)
            for tile in range(block, min(block + CACHED_ROWS, len(x)), 6):
                row = min(tile, len(x) - 6)
                a = b = c = d = e = f = load(bias, 0, column)
                for k in range(len(weight)):
                    w = load(weight, k, column)
                    a = add_scaled(a, x[row, k], w)
                    b = add_scaled(b, x[row + 1, k], w)
                    c = add_scaled(c, x[row + 2, k], w)
                    d = add_scaled(d, x[row + 3, k], w)
                    e = add_scaled(e, x[row + 4, k], w)
                    f = add_scaled(f, x[row + 5, k], w)
                store(out, row, column, a, floor)
                store(out, row + 1, column, b, floor)
                store(out, row + 2, column, c, floor)
                store(out, row + 3, column, d, floor)
                store(out, row + 4, column, e, floor)
                store(out, row + 5, column, f, floor)


@kernel("(float32[:, ::1], float32[:, ::1])")
def matrix_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For other kernels to call."""
    out = np.zeros((len(left), right.shape[1]), np.float32)
    if len(left) >= LEAST_ROWS and right.shape[1] >= LANES:
        _tiles(left, right, np.zeros_like(out[:1]), np.float32(-np.inf), out)
        return out
    for row in range(len(left)):
        for k in range(len(right)):
            scale, sums, values = left[row, k], out[row], right[k]
            for column in range(len(sums)):
                sums[column] += scale * values[column]
    return out
