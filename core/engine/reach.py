"""Tells whether a model is made only of fast layers and of operations on single rows."""

from core.engine.lowering import BATCH, FEATURES, inputs
from ugprompt.program.interpreter import Call

ROW_WISE = {
    *("chain", "pool", "add", "sub", "mul", "div", "cast", "embedding", "linear", "identity"),
    *("batchnorm1d", "layernorm", "layer_norm", "leakyrelu", "leaky_relu", "prelu"),
    *("relu", "elu", "gelu", "selu", "silu", "tanh", "sigmoid"),
}


def reach_of(calls: list[Call]) -> int | None:
    """At most how many hops a node's output depends on; None where that is not known.

    A known reach also means that every shape follows from the batch's.
    """
    if inputs(calls) - {"x", BATCH.name, FEATURES.name} or not all(map(_row_wise, calls)):
        return None
    return sum(getattr(call.function, "hops", 0) for call in calls)


def _row_wise(call: Call) -> bool:
    op, last = call.op.removeprefix("Tensor.").lower(), call.kwargs.get("dim", call.args[-1:])
    if op == "cat":
        return last in (1, -1, (1,), (-1,))
    if op == "getitem":  # x[:, 3] or x[:, 2:5]
        index = call.args[1]
        columns = isinstance(index, tuple) and all(isinstance(i, int | slice) for i in index)
        return columns and index[0] == slice(None)
    return op in ROW_WISE and getattr(call.function, "track_running_stats", True)
