"""Reduces labelled reference graphs to a source profile, and checks a profile against a model."""

import numpy as np
from scipy.sparse import csr_array

from core.engine import FrozenModel, items_of
from core.graphs import Graphs
from core.graphs.edges import one_way_edges
from core.graphs.labels import require_model_classes
from core.scoring import outputs
from ugprompt.errors import InputError
from ugprompt.profile import Profile, scaler_array
from ugprompt.program.schema import Program


def item_rows(program: Program, graphs: Graphs) -> tuple[np.ndarray | csr_array, np.ndarray]:
    """The raw features, item after item, and how many rows each item owns."""
    nodes = graphs.nodes if graphs.pairs is None else graphs.pairs[0]
    if nodes is None and program.task == "graph":
        return graphs.x, np.diff(graphs.ptr)
    x = graphs.x if nodes is None else graphs.x[nodes]
    return x, np.ones(x.shape[0], np.int64)


def make_profile(model: FrozenModel, reference: Graphs, hops: int | None = None) -> Profile:
    if model.program.classes is None:
        raise InputError("A profile describes a classifier's source, but this model has no head.")
    if reference.y is None:
        raise InputError("The reference graphs have no labels. Send them with `y`.")
    require_model_classes(reference.class_names, model.program.classes, model.program.class_names)
    output = outputs(model, None, items_of(model, reference, hops))
    embedding, scores = output.embedding.cpu(), model.probabilities(output.logits).cpu()
    x, sizes = item_rows(model.program, reference)
    undirected = bool(reference.edge_index.size) and not one_way_edges(reference).any()
    return Profile.of(
        x, sizes, reference.y, embedding.numpy(), scores.numpy(), model.program, undirected
    )


def check_profile(profile: Profile, program: Program) -> None:
    (groups, classes), width = profile.score_mean.shape, len(profile.low)
    if groups != classes and program.output != "sigmoid":
        raise InputError("The profile is of independent labels, but the model gives one class.")
    if classes != program.classes:
        raise InputError(f"The profile has {classes} classes, but the model has {program.classes}.")
    if width != program.features:
        raise InputError(f"The profile has {width} features, but the model has {program.features}.")
    if not np.allclose(profile.scaler, scaler_array(program.scaler, width)):
        raise InputError(
            "The profile was not made with this model's scaler, so its features are in other "
            "units. Make it again, with the `scaler` that the model was stored with."
        )
