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
from core.engine.sparse import Pattern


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


class Maxima:
    """The maximum of x over each node's neighbours."""

    def groups(self, batch: Batch) -> Pattern:
        return batch.adjacency(Aggregation("sum")).pattern

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Any]:
        groups = self.groups(batch)
        out = maxima(groups, x)
        return out, (groups, x, out)

    def backward(self, gradient: Array, kept: Any) -> Array:
        groups, x, out = kept
        return maxima_gradient(groups, x, out, gradient)


@dataclass(frozen=True)
class ProjectWithRoot:
    """relu(m W + x R + b), where m is what `neighbours` makes of x."""

    neighbours: Aggregate | Maxima
    weight: Weight
    root: Weight  # with the bias
    relu: bool

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Any]:
        messages, kept = self.neighbours.forward(x, batch)
        out = product(messages, self.weight.like(x), self.root.apply(x), self.relu)
        return out, (kept, out if self.relu else None)

    def backward(self, gradient: Array, kept: Any) -> Array:
        of_neighbours, out = kept
        gradient = through_relu(gradient, out)
        sent = self.neighbours.backward(self.weight.transposed.apply(gradient), of_neighbours)
        return product(gradient, self.root.transposed.like(gradient), sent)


@dataclass(frozen=True)
class AggregateOntoOwn:
    """[u, v] -> A u + v"""

    aggregation: Aggregation

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Any]:
        adjacency, half = batch.adjacency(self.aggregation), x.shape[1] // 2
        return product(adjacency, x[:, :half], x[:, half:]), adjacency

    def backward(self, gradient: Array, kept: Any) -> Array:
        return side_by_side(product(kept.transposed, gradient), gradient)
