"""Reads an uploaded file of any format."""

from pathlib import Path

from core.graphs.arrays import from_arrays
from core.graphs.edges import add_reverse_edges
from core.graphs.graphs import Graphs
from core.graphs.limits import DEFAULT_LIMITS, GraphLimits
from core.graphs.npz import load_arrays
from core.graphs.options import DEFAULT_OPTIONS, ReadOptions


def read_graphs(
    path: Path,
    filename: str,
    options: ReadOptions = DEFAULT_OPTIONS,
    limits: GraphLimits = DEFAULT_LIMITS,
) -> Graphs:
    graphs = from_arrays(load_arrays(path, limits), limits)
    return add_reverse_edges(graphs) if options.add_reverse_edges else graphs
