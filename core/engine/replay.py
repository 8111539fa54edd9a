"""Replays a training step as a CUDA graph: one launch in place of a few hundred.

A CUDA graph has fixed shapes. So each batch is filled up to the largest of the job with graphs
that nothing reads, and is cut out of the packed data by the replayed kernels themselves.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import torch
from torch import Tensor

from core.engine.batch import Batch
from core.engine.items import GraphItems, Items
from core.engine.links import Links

# A kernel sums a graph's nodes, and a node's edges, in sequence. So the filling is spread out.
FILLER_GRAPHS = 32
FILLER_DEGREE = 16
WARM_UP_STEPS = 2

Step = Callable[[Batch, Tensor], None]
TakeStep = Callable[[np.ndarray, Tensor], None]


def replayed(
    step: Step, items: Items, orders: Iterable[np.ndarray], batch_size: int
) -> AbstractContextManager[TakeStep] | None:
    """`orders` holds the items of each epoch. None where batches cannot have a fixed shape."""
    if not isinstance(items, GraphItems) or items.whole.x.sparse:
        return None
    return _replaying(step, FilledBatches(items, orders, batch_size))


class FilledBatches:
    """Makes batches of one shape from graph numbers, with no call that waits for the device."""

    def __init__(self, items: GraphItems, orders: Iterable[np.ndarray], batch_size: int) -> None:
        graphs, self._whole, self.device = items.graphs, items.whole, items.device
        sizes = np.diff([graphs.ptr, graphs.edge_ptr])
        totals = np.hstack(
            [np.add.reduceat(sizes[:, o], np.arange(0, len(o), batch_size), 1) for o in orders]
        )
        edges = int(totals[1].max())
        nodes = totals[0] + np.maximum(FILLER_GRAPHS, -((totals[1] - edges) // FILLER_DEGREE))
        self._nodes, self._edges, self._fillers = (
            torch.arange(count, device=self.device) for count in (nodes.max(), edges, FILLER_GRAPHS)
        )
        self._edge_ptr = torch.from_numpy(graphs.edge_ptr).to(self.device)

    def __call__(self, chosen: Tensor) -> Batch:
        whole, size = self._whole, len(self._nodes)
        rows, _, ends = _ranges(whole.ptr, chosen, self._nodes)
        edges, owner, edge_ends = _ranges(self._edge_ptr, chosen, self._edges)
        used, spare = ends[-1], size - ends[-1]
        index, attr, weight = whole.links.edges_at(edges)
        index = index + (ends - whole.ptr[chosen + 1])[owner]
        index = torch.where(self._edges < edge_ends[-1], index, used + self._edges % spare)
        filler_ends = used + (self._fillers + 1) * spare // FILLER_GRAPHS
        ptr = torch.cat([ends.new_zeros(1), ends, filler_ends])
        links = Links(index, size, attr, weight)
        return Batch(whole.x.rows(rows), ptr, links, fillers=FILLER_GRAPHS)


def _ranges(ptr: Tensor, chosen: Tensor, slots: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Lays the chosen ranges into `slots`: each slot's entry and range, and where ranges end."""
    last = ptr[chosen + 1]
    ends = (last - ptr[chosen]).cumsum(0)
    owner = torch.searchsorted(ends, slots, right=True).clamp_(max=len(chosen) - 1)
    return torch.where(slots < ends[-1], slots + (last - ends)[owner], 0), owner, ends


@contextmanager
def _replaying(step: Step, batches: FilledBatches) -> Iterator[TakeStep]:
    seen: Counter[int] = Counter()
    captured: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def take_step(indices: np.ndarray, positions: Tensor) -> None:
        count = len(indices)  # an epoch's short last batch gets a graph of its own
        seen[count] += 1
        if seen[count] <= WARM_UP_STEPS:
            return step(batches(positions), positions)
        if count not in captured:
            graph, slot = captured[count] = torch.cuda.CUDAGraph(), positions.clone()
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                step(batches(slot), slot)
            finally:
                graph.capture_end()
        graph, slot = captured[count]
        slot.copy_(positions)
        return graph.replay()

    # The default stream cannot be captured.
    outer, stream = torch.cuda.current_stream(batches.device), torch.cuda.Stream(batches.device)
    stream.wait_stream(outer)
    try:
        with torch.cuda.stream(stream):
            yield take_step
    finally:
        stream.synchronize()
