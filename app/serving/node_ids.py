"""From the nodes that a request names to rows of x."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from core.graphs import Graphs
from ugprompt.errors import InputError

Nodes = Sequence[int | str]
AMBIGUOUS = -1


class NodeIndex:
    """Nodes go by the user's own ids where the graphs have them, and otherwise by row."""

    def __init__(self, graphs: Graphs) -> None:
        self._graphs = graphs

    def choose(self, nodes: Nodes | None, pairs: tuple[Nodes, Nodes] | None) -> Graphs:
        """The graphs, with these items to score."""
        if pairs is None:
            if nodes is None:
                return self._graphs
            return replace(self._graphs, nodes=self._rows(nodes, "nodes"), pairs=None, y=None)
        if nodes is not None or len(pairs[0]) != len(pairs[1]):
            raise InputError("Give `nodes`, or `pairs` as two lists of equal length, not both.")
        ends = np.stack([self._rows(side, f"pairs[{at}]") for at, side in enumerate(pairs)])
        return replace(self._graphs, nodes=None, pairs=ends, y=None)

    @cached_property
    def _row_of(self) -> dict[str, int]:
        rows: dict[str, int] = {}
        for row, name in enumerate(self._graphs.node_ids or ()):
            rows[name] = AMBIGUOUS if name in rows else row
        return rows

    def _rows(self, nodes: Nodes, field: str) -> np.ndarray:
        if not nodes:
            raise InputError(f"{field} is empty. Leave it out to score everything.")
        count, rows = self._graphs.x.shape[0], []
        for at, node in enumerate(nodes):
            row = self._row_of.get(str(node)) if self._row_of else node
            if not isinstance(row, int) or not 0 <= row < count:
                if not self._row_of:
                    cause = f"the nodes have no ids, so they go by row: 0 to {count - 1}"
                else:
                    cause = f"{'several nodes have' if row else 'no node has'} that id"
                raise InputError(f"{field}[{at}] is {node!r}, but {cause}.", "unknown_node")
            rows.append(row)
        return np.array(rows, dtype=np.int64)
