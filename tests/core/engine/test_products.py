"""The kernels' products beside NumPy's, at every edge of a tile and of a strip."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from core.engine import SparseMatrix
from core.engine.products import product

WIDTHS = [1, 8, 15, 16, 17, 32, 33, 49, 63, 64, 65, 200]


def fenced(random, rows, width):
    """A view with NaN all round it, which a read past an edge would bring into the result."""
    room = np.full((rows + 2, width + 70), np.nan, np.float32)
    room[1:-1, 3 : width + 3] = random.normal(size=(rows, width))
    return room[1:-1, 3 : width + 3]


def sparse(dense):
    rows, columns = torch.from_numpy(dense).nonzero().unbind(1)
    return SparseMatrix.of(rows, columns, torch.from_numpy(dense)[rows, columns], dense.shape)


@pytest.mark.parametrize("rows", [0, 1, 5, 6, 7, 239, 241, 485])
@pytest.mark.parametrize("kind", ["dense", "transposed", "sparse"])
def test_a_product_is_right_with_each_kind_of_start(rows, kind):
    random = np.random.default_rng(rows)
    for width in WIDTHS:
        left = fenced(random, 9, rows).T if kind == "transposed" else fenced(random, rows, 9)
        left[left < 0.5] = 0
        right, given = fenced(random, 9, width), sparse(left) if kind == "sparse" else left
        assert_allclose(product(given, right), left @ right, atol=1e-5)
        for start in (fenced(random, 1, width), fenced(random, rows, width)):
            expected = np.maximum(start + left @ right, 0)
            assert_allclose(product(given, right, start, relu=True), expected, atol=1e-5)


def test_a_relu_keeps_nan():
    left = np.array([[np.nan], [-1]], np.float32)
    out = product(left, np.ones((1, 70), np.float32), relu=True)
    assert np.isnan(out[0]).all()
    assert not out[1].any()


@pytest.mark.parametrize("form", [np.asarray, sparse])
@pytest.mark.parametrize(
    ("right", "start"), [((5, 8), (1, 8)), ((4, 8), (2, 8)), ((4, 8), (3, 7))], ids=str
)
def test_shapes_that_do_not_fit_are_refused(form, right, start):
    with pytest.raises(RuntimeError, match="do not fit"):
        product(
            form(np.ones((3, 4), np.float32)), *(np.ones(s, np.float32) for s in (right, start))
        )


def test_a_right_side_with_scattered_columns_is_refused():
    square = np.ones((4, 4), np.float32)
    with pytest.raises(RuntimeError, match="not next to each other"):
        product(square, square.T)
