"""Tries an uploaded program before it is stored: its cost, its shapes and its probe."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from core.graphs.arrays import from_arrays
from core.graphs.graphs import Graphs
from core.graphs.limits import GraphLimits
from core.models.budget import Budget
from core.models.conform import conform
from core.models.probes import Probe, values_of
from ugprompt.errors import InputError, LimitError
from ugprompt.program.files import ModelFile
from ugprompt.program.interpreter import Call, build_calls, execute, reached
from ugprompt.program.probe import agree, replay_fault
from ugprompt.program.schema import Program

_OWN_PROBE_LIMITS = GraphLimits(graphs=16, nodes=512, edges=4096, feature_values=2**24)
_COPIES = 3


def _invalid(cause: str) -> InputError:
    return InputError(f"The program is not valid: {cause}.", "invalid_program")


def _mismatch(what: str) -> InputError:
    return InputError(
        f"The program does not reproduce its probe's {what}. Export the model again.",
        "probe_mismatch",
    )


def try_program(model: ModelFile, probe: Probe | None) -> bool:
    """Returns whether a probe, its own or the user's, verified it."""
    # Directed graphs tell more layers apart, so probes have them whatever the model is for.
    program = model.program.model_copy(update={"undirected": False})
    largest = max(map(Tensor.numel, model.weights.values()), default=0)
    try:
        calls = build_calls(program, model.weights, "cpu")
        graphs = conform(program, _own_graphs(program, model.probe))
        with Budget(largest):
            _check_batching(program, calls, graphs)
            own = {name: value for name, value in values_of(graphs).items() if value is not None}
            if model.probe and (fault := replay_fault(program, calls, model.probe | own)):
                raise _mismatch(fault)
            if probe:
                probe.check_size(program.features)
                values = execute(calls, values_of(conform(program, probe.graphs)))
                if not probe.is_matched_by(program, values[program.result]):
                    raise _mismatch("logits")
    except InputError:
        raise
    except Exception as error:  # any listed function may be given any arguments
        raise _invalid(f"it fails with {type(error).__name__}: {error!s:.300}") from None
    return bool(model.probe or probe)


def _own_graphs(program: Program, probe: dict[str, Tensor]) -> Graphs:
    if probe:
        return from_arrays(
            {name: value.numpy() for name, value in probe.items()}, _OWN_PROBE_LIMITS
        )
    arrays = {
        "x": np.zeros((5, program.features), np.float32),
        "edge_index": np.array([[0, 1, 2, 3, 4], [1, 0, 3, 4, 4]]),
        "edge_attr": np.zeros((5, program.edge_features or 1), np.float32),
        "edge_weight": np.ones(5),
        "ptr": np.array([0, 2, 5]),
    }
    return from_arrays(arrays, _OWN_PROBE_LIMITS)


def _run(calls: list[Call], graphs: Graphs) -> dict[str, Any]:
    """Refuses a step that writes into what it is given: others may be reading that."""
    values = values_of(graphs)
    given = [*values.values(), *(arg for call in calls for arg in (call.args, call.kwargs))]
    versions = _versions(given)
    for call in calls:
        versions += _versions(execute([call], values)[call.out])
    if any(tensor._version != version for tensor, version in versions):
        raise _invalid("a step changes its arguments")
    return values


def _versions(tree: Any) -> list[tuple[Tensor, int]]:
    return [(leaf, leaf._version) for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _check_batching(program: Program, calls: list[Call], graphs: Graphs) -> None:
    """The service packs graphs, also of different requests, into large batches."""
    values = _run(calls, graphs)
    _check_marks(program, calls, values)
    more = execute(calls, values_of(Graphs.concat([graphs] * _COPIES)))
    for call in calls:
        few, many = values[call.out], more[call.out]
        if isinstance(few, Tensor) and many.numel() > (_COPIES + 1) * max(few.numel(), 16):
            raise LimitError(f"The program's {call.op} grows faster than the batch of graphs.")
    result = values[program.result]
    alone = execute(calls, values_of(graphs.take([0])))[program.result]
    if not agree(alone, result[: len(alone)]):
        raise _invalid("a graph's scores depend on the other graphs in its batch")


def _check_marks(program: Program, calls: list[Call], values: dict[str, Any]) -> None:
    marks, nodes, graphs = program.marks, len(values["x"]), values["graph_count"]
    rows = dict.fromkeys((marks.prompt, marks.nodes, *marks.layer_inputs), nodes)
    items = dict.fromkeys((marks.pooled, marks.logits), graphs if marks.pooled else nodes)
    for name, count in (*rows.items(), *items.items()):
        if name is None:
            continue
        value = values[name]
        is_matrix = isinstance(value, Tensor) and value.dim() == 2 and value.dtype == torch.float32
        if not is_matrix or len(value) != count or not value.numel():
            raise _invalid(f"the marked value {name} is not a float matrix of the right height")
    if marks.logits and max(2, values[marks.logits].shape[1]) != program.classes:
        raise _invalid(f"it does not give the {program.classes} classes that it claims")
    if program.result not in reached(calls, [marks.prompt]):
        raise _invalid("its result does not depend on the prompt site")
    if program.categorical == (marks.prompt == "x"):
        raise _invalid("the prompt site must be x, or for categorical x a later value")
