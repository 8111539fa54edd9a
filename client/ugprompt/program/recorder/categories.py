"""Finds how many codes each column of a categorical input may hold."""

from bisect import bisect_left
from typing import Any

import torch
from torch import Tensor

from ugprompt.program.interpreter import Call, execute, needed_for, reached


def _table_size(call: Call) -> int | None:
    if call.op == "one_hot":
        return (*call.args, call.kwargs.get("num_classes"))[1]
    if call.op in ("embedding", "getitem"):
        table = call.args[call.op == "embedding"]
        return len(table) if isinstance(table, Tensor) else None
    return None


def count_categories(calls: list[Call], values: dict[str, Any], name: str) -> list[int | None]:
    """By trial, since a column may reach its table by any route. None: no table is too small."""
    fed = reached([call for call in calls if call.op != "size"], [name])
    lookups = {call.out: size for call in calls if call.out in fed and (size := _table_size(call))}
    sizes = sorted({size for size in lookups.values() if isinstance(size, int) and size > 0})
    calls = needed_for(calls, *lookups)

    def fails(column: int, code: int) -> bool:
        changed = values[name].index_fill(1, torch.tensor(column), code)
        try:
            execute(calls, values | {name: changed})
        except (IndexError, RuntimeError):
            return True
        return False

    def count(column: int) -> int | None:
        if not fails(column, sizes[-1]):
            return None
        return sizes[bisect_left(sizes, True, key=lambda size: fails(column, size))]

    return [count(column) for column in range(values[name].shape[1])] if sizes else []
