"""Runs a frozen model on packed graphs, for training and for serving."""

from core.engine.adam import Adam
from core.engine.augment import masked, without_edges
from core.engine.batch import Batch
from core.engine.ego import EgoItems
from core.engine.items import GraphItems, Items
from core.engine.links import GCN, Aggregation, Links
from core.engine.model import FrozenModel, Output
from core.engine.nodes import NodeItems
from core.engine.sparse import SparseMatrix
from core.graphs import Graphs
from ugprompt.errors import InputError
from ugprompt.program.schema import Program
from ugprompt.prompts import Features


def unit_of(program: Program, graphs: Graphs, hops: int | None) -> str:
    """What a row of output stands for: `graphs`, `nodes`, or `subgraphs` around nodes or pairs."""
    if hops is not None:
        if program.task == "node":
            raise InputError("`hops` is for graph classifiers; this model classifies nodes itself.")
        return "subgraphs"
    if program.task == "node":
        return "nodes"
    if graphs.nodes is None and graphs.pairs is None:
        return "graphs"
    if program.classes is not None:
        raise InputError(
            "This model classifies whole graphs. To classify `nodes` or `pairs` by the subgraphs "
            "around them, set `hops`; otherwise leave them out."
        )
    return "nodes"


def items_of(model: FrozenModel, graphs: Graphs, hops: int | None = None, margin: int = 0) -> Items:
    unit = unit_of(model.program, graphs, hops)
    if hops is not None:
        return EgoItems(graphs, hops, model.device)
    return NodeItems(graphs, model, margin) if unit == "nodes" else GraphItems(graphs, model.device)


__all__ = [
    "GCN",
    "Adam",
    "Aggregation",
    "Batch",
    "Features",
    "FrozenModel",
    "GraphItems",
    "Items",
    "Links",
    "NodeItems",
    "Output",
    "SparseMatrix",
    "items_of",
    "masked",
    "unit_of",
    "without_edges",
]
