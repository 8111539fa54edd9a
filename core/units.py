"""Whether a model, under its prompt, can score the items that are asked for."""

from core.engine import unit_of
from core.graphs import Graphs
from core.prompts import Adapter
from core.prompts.head import Head
from ugprompt.errors import InputError
from ugprompt.program.schema import Program


def hops_of(adapter: Adapter | None, asked: int | None) -> int | None:
    if adapter is None:
        return asked
    if asked not in (None, adapter.hops):
        raise InputError("A prompt keeps the `hops` that it was trained with. Leave it out.")
    return adapter.hops


def check_unit(program: Program, adapter: Adapter | None, graphs: Graphs, hops: int | None) -> None:
    unit = unit_of(program, graphs, hops)
    if isinstance(adapter, Head):
        _check_head(adapter, head_unit(graphs, of_nodes=unit == "nodes"))
    elif program.classes is None:
        raise InputError("This model has no head, so only a few-shot prompt can give it classes.")
    elif unit == "nodes" and graphs.pairs is not None:
        raise InputError("This model classifies nodes, so it cannot score `pairs`.")


def head_unit(graphs: Graphs, of_nodes: bool) -> str:
    """What a few-shot head classifies. To it, the subgraphs around nodes are graphs."""
    if not of_nodes:
        return "graphs"
    return "nodes" if graphs.pairs is None else "pairs"


def _check_head(head: Head, asked: str) -> None:
    if asked != head.unit:
        remedy = "leave out `nodes` and `pairs`" if head.unit == "graphs" else None
        remedy = remedy or f"send `{head.unit}`, and no other choice of items"
        raise InputError(f"This prompt classifies {head.unit}, not {asked}: {remedy}.")
