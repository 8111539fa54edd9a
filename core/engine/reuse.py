"""Recorded layers each add the same self loops, or normalize the same edges. Once is enough."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from core.engine.batch import Batch
from ugprompt.program.interpreter import Call, Ref

EDGE_FUNCTIONS = {
    *("pyg.add_self_loops", "pyg.add_remaining_self_loops", "pyg.remove_self_loops"),
    *("pyg.gcn_norm", "pyg.get_laplacian"),
}


@dataclass(frozen=True)
class _Reused:
    """Keeps its last result with the batch's edges, so later steps on a whole graph have it too."""

    function: Callable[..., Any]

    def __call__(self, batch: Batch, /, *args: Any, **kwargs: Any) -> Any:
        given, results = [*args, *kwargs.values()], batch.links.derived
        if any(isinstance(value, Tensor) and value.requires_grad for value in given):
            return self.function(*args, **kwargs)
        key = self.function, len(args), *kwargs
        last = results.get(key)
        if last is None or not all(map(_same, last[0], given)):
            last = results[key] = given, self.function(*args, **kwargs)
        return last[1]


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (int, float, str) and a == b)


def reusing(call: Call, batch: Ref) -> Call:
    if call.op not in EDGE_FUNCTIONS:
        return call
    return replace(call, function=_Reused(call.function), args=(batch, *call.args))
