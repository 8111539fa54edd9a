"""The things that a model classifies, and the batches that hold a choice of them."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from core.engine import kernels
from core.engine.batch import Batch
from core.engine.links import Aggregation, Links
from core.engine.sparse import Pattern, SparseMatrix
from core.graphs import Graphs

# A block's activations fit a core's cache on a CPU, and fill a GPU.
BLOCK_NODES = {"cpu": 4096, "cuda": 262_144}


class Items:
    device: torch.device
    #: How many items a training step takes unless the user says.
    batch_size = 32

    def __len__(self) -> int:
        raise NotImplementedError

    def batch(self, indices: np.ndarray) -> Batch:
        """A batch whose output has one row for each of `indices`."""
        raise NotImplementedError

    def blocks(self) -> Iterator[Batch]:
        """Batches of a size that suits inference, which cover all items in order."""
        for start in range(0, len(self), self.batch_size):
            yield self.batch(np.arange(start, min(start + self.batch_size, len(self))))


class GraphItems(Items):
    """Whole graphs, packed and normalized once. A batch is a set of row ranges."""

    def __init__(self, graphs: Graphs, device: torch.device) -> None:
        self.graphs, self.device = graphs, device
        self.whole = Batch.of(graphs, device)

    def __len__(self) -> int:
        return self.graphs.count

    def batch(self, indices: np.ndarray) -> Batch:
        indices = np.ascontiguousarray(indices, np.int64)
        rows, ptr = kernels.ranges(self.graphs.ptr, indices)
        x = self.whole.x.rows(torch.from_numpy(rows).to(self.device))
        links = _ChosenLinks(self, indices, ptr)
        return Batch(x, torch.from_numpy(ptr).to(self.device), links)

    def blocks(self) -> Iterator[Batch]:
        ptr, size = self.graphs.ptr, BLOCK_NODES[self.device.type]
        if ptr[-1] <= size:
            yield self.whole
            return
        cuts = np.flatnonzero(np.diff(ptr[:-1] // size)) + 1
        for indices in np.split(np.arange(len(self)), cuts):
            yield self.batch(indices)


class _ChosenLinks(Links):
    """The edges of some whole graphs, cut out only when a layer asks for them."""

    def __init__(self, items: GraphItems, chosen: np.ndarray, ptr: np.ndarray) -> None:
        self.size, self._matrices = int(ptr[-1]), {}
        self._items, self._chosen, self._ptr = items, chosen, ptr

    @cached_property
    def _edges(self) -> tuple[Tensor, Tensor | None, Tensor | None]:  # type: ignore[override]
        items = self._items
        edges, edge_ptr = kernels.ranges(items.graphs.edge_ptr, self._chosen)
        moved = np.repeat(self._ptr[:-1] - items.graphs.ptr[self._chosen], np.diff(edge_ptr))
        kept, shift = (torch.from_numpy(part).to(items.device) for part in (edges, moved))
        index, attr, weight = items.whole.links.edges_at(kept)
        return index + shift, attr, weight

    def _normalize(self, aggregation: Aggregation) -> SparseMatrix:
        if self._items.device.type != "cpu":
            return super()._normalize(aggregation)
        return _Blocks(
            self._items.whole.adjacency(aggregation), self._items.graphs.ptr, self._chosen
        )


class _Blocks(SparseMatrix):
    """The chosen blocks of a block-diagonal matrix on a CPU."""

    def __init__(self, whole: SparseMatrix, ptr: np.ndarray, chosen: np.ndarray) -> None:
        self._whole, self._blocks = whole, (ptr, chosen)
        self.arrays = kernels.diagonal_blocks(*whole.arrays, ptr, chosen)
        starts, columns, values = map(torch.from_numpy, self.arrays)
        super().__init__(Pattern(starts, columns, len(starts) - 1), values)

    @cached_property
    def transposed(self) -> SparseMatrix:
        return _Blocks(self._whole.transposed, *self._blocks)
