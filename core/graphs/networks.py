"""Graphs whose nodes and edges carry named attributes, as NetworkX's do, gathered into tables.

NetworkX's own readers are too slow for many graphs, and invent a node wherever an edge names one.
"""

from bisect import bisect_right
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from core.graphs.limits import GraphLimits
from core.graphs.options import ReadOptions
from core.graphs.table import Table
from core.graphs.tables import table_arrays
from ugprompt.errors import InputError

Record = dict[str, Any]
_CHUNK_ROWS = 1_000  # as Python objects, records take ten times the room of columns


class Networks:
    """Nodes have an `id`; edges have a `source` and a `target`."""

    def __init__(self, name: str, options: ReadOptions, limits: GraphLimits) -> None:
        self._name, self._limits = name, limits
        self._options = options.model_copy(update={"id_column": "id"})
        self._graphs = _Columns("attributes", (), limits)
        self._nodes = _Columns("nodes", ("id",), limits)
        self._edges = _Columns("edges", ("source", "target"), limits)
        self._ids: list[str] = []
        self._both_ways = bytearray()
        self.defaults = {
            "graph": self._graphs.defaults,
            "node": self._nodes.defaults,
            "edge": self._edges.defaults,
        }

    def add(self, nodes: list[Record], edges: list[Record], both_ways: list[bool]) -> None:
        """A part of the current graph. `both_ways` says of each edge whether it is undirected."""
        self._nodes.add(nodes)
        self._edges.add(edges)
        self._both_ways.extend(both_ways)

    def end_graph(self, attributes: Record) -> None:
        given = (attributes.get("id"), attributes.get("name"), len(self._ids))
        self._ids.append(next(str(name) for name in given if name not in (None, "")))
        self._limits.check("graphs", len(self._ids))
        if self._nodes.rows == self._nodes.ptr[-1]:
            raise InputError(f"graphs[{len(self._ids) - 1}] has no nodes, so it cannot be scored.")
        self._graphs.add([attributes])
        for columns in (self._graphs, self._nodes, self._edges):
            columns.ptr.append(columns.rows)

    def arrays(self) -> dict[str, Any]:
        if not self._ids:
            raise InputError(f"{self._name} holds no graphs.")
        gathered = (self._nodes, self._edges, self._graphs)
        arrays = table_arrays(*(columns.table(self._name, self._options) for columns in gathered))
        sources, targets = edge_index = arrays["edge_index"]
        mirrored = np.frombuffer(self._both_ways, dtype=np.bool_) & (sources != targets)
        arrays["edge_index"] = np.concatenate([edge_index, edge_index[::-1, mirrored]], axis=1)
        for name in arrays.keys() & {"edge_attr", "edge_weight"}:
            arrays[name] = np.concatenate([arrays[name], arrays[name][mirrored]])
        return arrays | {"graph_ids": self._ids}


class _Columns:
    """The records of one graph after another, as a column for each attribute."""

    def __init__(self, kind: str, ids: tuple[str, ...], limits: GraphLimits) -> None:
        self._kind, self._ids, self._limits = kind, ids, limits
        self._names = dict.fromkeys(ids)
        self._waiting: list[Record] = []
        self._chunks: list[pa.Table] = []
        self.defaults: Record = {}
        self.ptr = [0]
        self.rows = 0

    def add(self, records: list[Record]) -> None:
        self._waiting += records
        self.rows += len(records)
        if len(self._waiting) >= _CHUNK_ROWS:
            self._convert()

    def table(self, file: str, options: ReadOptions) -> Table:
        self._convert()
        try:
            table = pa.concat_tables(self._chunks, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"An attribute in {file} changes its type: {error}") from None
        self._chunks.clear()
        columns = {name: table[name].combine_chunks() for name in table.column_names}
        columns["graph_id"] = pa.array(np.repeat(np.arange(len(self.ptr) - 1), np.diff(self.ptr)))
        return Table(f"{file} ({self._kind})", columns, self._place, options, self._limits)

    def _convert(self) -> None:
        records, self._waiting = self._waiting, []
        self._names |= dict.fromkeys(chain(chain.from_iterable(records), self.defaults))
        self._names.pop("key", None)  # it only tells a multigraph's parallel edges apart
        self._limits.check("json_values", len(self._names) * self.rows)
        columns = {}
        for name in self._names:
            default = self.defaults.get(name)
            columns[name] = _column([r.get(name, default) for r in records], name in self._ids)
        self._chunks.append(pa.table(columns))

    def _place(self, row: int) -> str:
        graph = bisect_right(self.ptr, row) - 1
        return f"graphs[{graph}].{self._kind}[{row - self.ptr[graph]}]"


def _column(cells: list[Any], as_text: bool) -> pa.Array:
    """Values of mixed types become text."""
    try:
        return pa.array(cells, pa.large_string() if as_text else None)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.large_string())
