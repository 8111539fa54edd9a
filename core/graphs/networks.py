"""Graphs whose nodes and edges carry named attributes, as NetworkX's do, gathered into tables.

NetworkX's own readers are too slow for many graphs, and invent a node wherever an edge names one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from core.graphs.graphs import offsets
from core.graphs.limits import GraphLimits
from core.graphs.options import ReadOptions
from core.graphs.table import Table
from core.graphs.tables import table_arrays
from ugprompt.errors import InputError

Record = dict[str, Any]


class Networks:
    """Nodes have an `id`; edges have a `source` and a `target`."""

    def __init__(self, name: str, options: ReadOptions, limits: GraphLimits) -> None:
        self._name, self._limits = name, limits
        self._options = options.model_copy(update={"id_column": "id"})
        self._graphs, self._nodes, self._edges = (_Columns(limits) for _ in range(3))
        self._ids: list[str] = []
        self._both_ways: list[bool] = []

    def add(
        self, graph: Record, nodes: list[Record], edges: list[Record], both_ways: list[bool]
    ) -> None:
        """`both_ways` says of each edge whether it is undirected."""
        given = graph.get("id", graph.get("name"))
        self._ids.append(str(len(self._ids) if given in (None, "") else given))
        self._limits.check("graphs", len(self._ids))
        if not nodes:
            raise InputError(f"graphs[{len(self._ids) - 1}] has no nodes, so it cannot be scored.")
        self._graphs.add([graph])
        self._nodes.add(nodes)
        self._edges.add(edges)
        self._both_ways += both_ways

    def arrays(self) -> dict[str, Any]:
        if not self._ids:
            raise InputError(f"{self._name} holds no graphs.")
        arrays = table_arrays(
            self._table(self._nodes, "nodes", ["id"]),
            self._table(self._edges, "edges", ["source", "target"]),
            self._table(self._graphs, "attributes", []),
        )
        sources, targets = edge_index = arrays["edge_index"]
        mirrored = np.array(self._both_ways, dtype=np.bool_) & (sources != targets)
        arrays["edge_index"] = np.concatenate([edge_index, edge_index[::-1, mirrored]], axis=1)
        for name in arrays.keys() & {"edge_attr", "edge_weight"}:
            arrays[name] = np.concatenate([arrays[name], arrays[name][mirrored]])
        return arrays | {"graph_ids": self._ids}

    def _table(self, gathered: "_Columns", kind: str, ids: list[str]) -> Table:
        # `key` only tells a multigraph's parallel edges apart.
        lists = {name: cells for name, cells in gathered.cells.items() if name != "key"}
        try:
            columns = {name: _column(cells) for name, cells in lists.items() if name not in ids}
            for name in ids:
                columns[name] = _column(lists.get(name, [None] * gathered.rows), flat=True)
        except UnicodeError:
            raise InputError(f"{self._name} holds text that is not valid Unicode.") from None
        columns["graph_id"] = pa.array(np.repeat(np.arange(len(self._ids)), gathered.counts))
        name = f"{self._name} ({kind})"
        return Table(name, columns, gathered.place(kind), self._options, self._limits)


class _Columns:
    """The records of one graph after another, as a list for each attribute."""

    def __init__(self, limits: GraphLimits) -> None:
        self._limits = limits
        self.cells: dict[str, list[Any]] = {}
        self.counts: list[int] = []
        self.rows = 0

    def add(self, records: list[Record]) -> None:
        known = self.cells.keys()
        if not known >= set().union(*records):
            new = dict.fromkeys(name for record in records for name in record if name not in known)
            self._limits.check("json_values", (len(known) + len(new)) * (self.rows + len(records)))
            self.cells |= {name: [None] * self.rows for name in new}
        self.counts.append(len(records))
        self.rows += len(records)
        self._limits.check("json_values", len(self.cells) * self.rows)
        if records:
            for name, cells in self.cells.items():
                cells += [record.get(name) for record in records]

    def place(self, kind: str) -> Callable[[int], str]:
        def place(row: int) -> str:
            starts = offsets(self.counts)
            graph = starts.searchsorted(row, side="right") - 1
            return f"graphs[{graph}].{kind}[{row - starts[graph]}]"

        return place


def _column(cells: list[Any], flat: bool = False) -> pa.Array:
    """Values of mixed types become text, and so do ids that are tuples."""
    try:
        column = pa.array(cells)
        if not (flat and pa.types.is_nested(column.type)):
            return column
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.large_string())
