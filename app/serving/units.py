"""Whether a model, under its prompt, can score the items that are asked for."""

from core.engine import unit_of
from core.graphs import Graphs
from core.prompts import Adapter
from ugprompt.errors import InputError
from ugprompt.program.schema import Program


def hops_of(adapter: Adapter | None, asked: int | None) -> int | None:
    if adapter is None:
        return asked
    if asked not in (None, adapter.hops):
        raise InputError("A prompt keeps the `hops` that it was trained with. Leave it out.")
    return adapter.hops


def check_unit(program: Program, adapter: Adapter | None, graphs: Graphs, hops: int | None) -> None:
    own_classes = adapter is not None and adapter.class_names is not None
    if program.classes is None and not own_classes:
        raise InputError("This model has no head, so only a few-shot prompt can give it classes.")
    if unit_of(program, graphs, hops) == "nodes" and graphs.pairs is not None and not own_classes:
        raise InputError("This model classifies nodes, so it cannot score `pairs`.")
