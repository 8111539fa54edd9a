"""The small operations that fast layers are made of, each with its gradient written out.

The weights are frozen, so a stage needs only the gradient of its input, and keeps little for it.
"""

from dataclasses import dataclass
from typing import Any

from core.engine.batch import Batch
from core.engine.links import Aggregation
from core.engine.maxima import maxima, maxima_gradient
from core.engine.products import (
    Array,
    Constant,
    Weight,
    product,
    shifted,
    side_by_side,
    through_relu,
)


@dataclass(frozen=True)
class Project:
    """relu(x W + b)"""

    weight: Weight
    relu: bool = False

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Any]:
        out = self.weight.apply(x, self.relu)
        return out, out if self.relu else None

    def backward(self, gradient: Array, kept: Any) -> Array:
        return self.weight.transposed.apply(through_relu(gradient, kept))


@dataclass(frozen=True)
class Shift:
    """relu(x + b)"""

    bias: Constant
    relu: bool

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Any]:
        out = shifted(x, self.bias.like(x), self.relu)
        return out, out if self.relu else None

    def backward(self, gradient: Array, kept: Any) -> Array:
        return through_relu(gradient, kept)


@dataclass(frozen=True)
class Aggregate:
    """relu(A x + b)"""

    aggregation: Aggregation
    bias: Constant | None = None
    relu: bool = False

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Any]:
        adjacency = batch.adjacency(self.aggregation)
        out = product(adjacency, x, self.bias and self.bias.like(x), self.relu)
        return out, (adjacency, out if self.relu else None)

    def backward(self, gradient: Array, kept: Any) -> Array:
        adjacency, out = kept
        return product(adjacency.transposed, through_relu(gradient, out))


@dataclass(frozen=True)
class AggregateAndProject:
    """relu(A x W + x R + b)"""

    aggregation: Aggregation
    weight: Weight
    root: Weight  # with the bias
    relu: bool

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Any]:
        adjacency = batch.adjacency(self.aggregation)
        out = product(product(adjacency, x), self.weight.like(x), self.root.apply(x), self.relu)
        return out, (adjacency, out if self.relu else None)

    def backward(self, gradient: Array, kept: Any) -> Array:
        adjacency, out = kept
        gradient = through_relu(gradient, out)
        sent, own = self.weight.transposed.apply(gradient), self.root.transposed.apply(gradient)
        return product(adjacency.transposed, sent, own)


@dataclass(frozen=True)
class AggregateOntoOwn:
    """[u, v] -> A u + v"""

    aggregation: Aggregation

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Any]:
        adjacency, half = batch.adjacency(self.aggregation), x.shape[1] // 2
        return product(adjacency, x[:, :half], x[:, half:]), adjacency

    def backward(self, gradient: Array, kept: Any) -> Array:
        return side_by_side(product(kept.transposed, gradient), gradient)


@dataclass(frozen=True)
class MaximaAndProject:
    """relu(m W + x R + b), where m is the maximum of x over each node's neighbours."""

    weight: Weight
    root: Weight  # with the bias
    relu: bool

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Any]:
        neighbours = batch.adjacency(Aggregation("sum")).pattern
        peaks = maxima(neighbours, x)
        out = product(peaks, self.weight.like(x), self.root.apply(x), self.relu)
        return out, (neighbours, x, peaks, out if self.relu else None)

    def backward(self, gradient: Array, kept: Any) -> Array:
        neighbours, x, peaks, out = kept
        gradient = through_relu(gradient, out)
        sent = maxima_gradient(neighbours, x, peaks, self.weight.transposed.apply(gradient))
        return product(gradient, self.root.transposed.like(x), sent)
