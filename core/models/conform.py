"""The one check of graphs against a model."""

from core.graphs.graphs import Graphs
from ugprompt.errors import InputError
from ugprompt.program.schema import Program


def conform(program: Program, graphs: Graphs) -> Graphs:
    if graphs.x.shape[1] != program.features:
        raise InputError(
            f"x has {graphs.x.shape[1]} features a node, but the model takes {program.features}.",
            "wrong_feature_width",
        )
    return graphs
