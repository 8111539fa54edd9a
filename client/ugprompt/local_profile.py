"""Computes a source profile beside the user's module, so that the source graphs stay there."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.data import Data

from ugprompt.errors import InputError
from ugprompt.npz import each_graph, pack
from ugprompt.profile import Profile
from ugprompt.program.export import record
from ugprompt.program.interpreter import Call, build_calls, execute
from ugprompt.program.probe import input_values
from ugprompt.program.schema import Program, Scaler

BATCH_GRAPHS = 256


def profile_module(module: nn.Module, graphs: Any, **options: Any) -> Profile:
    """`graphs` are labelled PyG `Data` as the module takes them; `options` are `record`'s."""
    graphs = list(each_graph(graphs))
    file = record(module, graphs, **options)
    if file.program.classes is None:
        raise InputError("A profile describes a classifier's source, but this model has no head.")
    calls = build_calls(file.program, file.weights, "cpu")
    parts = [
        _run(file.program, calls, graphs[start : start + BATCH_GRAPHS])
        for start in range(0, len(graphs), BATCH_GRAPHS)
    ]
    x, sizes, y, embedding, scores = map(np.concatenate, zip(*parts, strict=True))
    raw, undirected = _unscaled(x, file.program.scaler), file.program.undirected
    return Profile.of(raw, sizes, _classes(y), embedding, scores, file.program, undirected)


@torch.no_grad()
def _run(program: Program, calls: list[Call], graphs: list[Data]) -> tuple[np.ndarray, ...]:
    """The items' rows of x, how many each owns, and their labels, embeddings and scores."""
    arrays = pack([graph.to_dict() | {"x": graph.x.to_dense()} for graph in graphs])
    if "y" not in arrays:
        raise InputError("The reference graphs have no labels. Give each a `y`.")
    x = arrays["x"].astype(np.float32).reshape(len(arrays["x"]), -1)
    ptr = arrays.get("ptr", np.array([0, len(x)]))
    given = {"x": x, "ptr": ptr, "edge_index": arrays["edge_index"].astype(np.int64)}
    if program.edge_features:
        given["edge_attr"] = (
            arrays["edge_attr"].astype(np.float32).reshape(-1, program.edge_features)
        )
    if "edge_weight" in arrays:
        given["edge_weight"] = arrays["edge_weight"].astype(np.float32)
    values = execute(calls, input_values({k: torch.from_numpy(v) for k, v in given.items()}))

    marks = program.marks
    embedding = values[marks.pooled or marks.nodes]
    logits = values[program.result].reshape(len(embedding), -1)
    logits = F.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits
    scores = logits.sigmoid() if program.output == "sigmoid" else logits.softmax(1)
    if marks.pooled:
        return x, np.diff(ptr), arrays["y"], embedding.numpy(), scores.numpy()
    rows, y = arrays.get("nodes", np.arange(len(x))), arrays["y"]
    y = y[rows] if len(y) == len(x) != len(rows) else y
    return x[rows], np.ones(len(rows), np.int64), y, embedding[rows].numpy(), scores[rows].numpy()


def _classes(y: np.ndarray) -> np.ndarray:
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.dtype.kind in "biuf":
        y = np.nan_to_num(y.astype(np.float64), nan=-1)
        if (y == y.round()).all() and y.min() >= -1 and np.unique(y).tolist() != [-1, 1]:
            return y.astype(np.int64)
    raise InputError("The reference's `y` must number the model's classes from 0; -1 is unlabeled.")


def _unscaled(x: np.ndarray, scaler: Scaler | None) -> np.ndarray:
    """A profile holds raw features, as the service is sent them. Zeros must come back exactly."""
    if scaler is None:
        return x
    raw = x * np.array(scaler.scale) + scaler.mean
    return np.where(np.abs(raw) < 1e-6 * np.abs(scaler.mean), 0, raw).astype(np.float32)
