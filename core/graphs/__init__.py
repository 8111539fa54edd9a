"""The packed batch of graphs, its checks, and a reader for each format that users bring."""

from core.graphs.arrays import from_arrays
from core.graphs.files import read_graphs
from core.graphs.graphs import Graphs
from core.graphs.json_graphs import GraphJson, from_json
from core.graphs.limits import GraphLimits
from core.graphs.npz import read_npz, write_npz
from core.graphs.options import ReadOptions

__all__ = [
    "GraphJson",
    "GraphLimits",
    "Graphs",
    "ReadOptions",
    "from_arrays",
    "from_json",
    "read_graphs",
    "read_npz",
    "write_npz",
]
