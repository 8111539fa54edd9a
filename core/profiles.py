"""Reduces labelled reference graphs to a source profile, and checks a profile against a model."""

import numpy as np
from scipy.sparse import csr_array

from core.engine import Batch, FrozenModel, items_of
from core.graphs import Graphs
from core.scoring import outputs
from ugprompt.errors import InputError
from ugprompt.profile import Profile
from ugprompt.program.schema import Program


def item_rows(model: FrozenModel, graphs: Graphs) -> tuple[np.ndarray | csr_array, np.ndarray]:
    """The features at the prompt site, item after item, and how many rows each item owns."""
    x = graphs.x
    if model.program.categorical or model.program.scaler:
        x = model.features(Batch.of(graphs, model.device)).dense().cpu().numpy()
    if graphs.nodes is not None:
        return x[graphs.nodes], np.ones(len(graphs.nodes), np.int64)
    if model.program.task == "node":
        return x, np.ones(x.shape[0], np.int64)
    return x, np.diff(graphs.ptr)


def make_profile(model: FrozenModel, reference: Graphs) -> Profile:
    if model.program.classes is None:
        raise InputError("A profile describes a classifier's source, but this model has no head.")
    if reference.y is None:
        raise InputError("The reference graphs have no labels. Send them with y.")
    embedding = outputs(model, None, items_of(model, reference)).embedding.cpu().numpy()
    x, sizes = item_rows(model, reference)
    return Profile.of(x, sizes, reference.y, model.program.classes, embedding)


def check_profile(profile: Profile, program: Program) -> None:
    classes, width = profile.feature_mean.shape
    if classes not in (1, program.classes):
        raise InputError(f"The profile has {classes} classes, but the model has {program.classes}.")
    if not program.categorical and width != program.features:
        raise InputError(f"The profile has {width} features, but the model has {program.features}.")
