"""Trains a method as a job would, and measures it on held-out items."""

from dataclasses import replace

import numpy as np

from core.engine import FrozenModel
from core.experiments.runs import Figures
from core.graphs import Graphs
from core.methods import METHODS
from core.methods.config import JobConfig
from core.methods.jobs import make_task
from core.prompts import Adapter
from core.scoring import score


def labels_of(graphs: Graphs) -> np.ndarray:
    assert graphs.y is not None
    return graphs.y


def choose(graphs: Graphs, items: np.ndarray) -> Graphs:
    """Some of the items: graphs of a set, or else entries of `nodes`."""
    if graphs.nodes is None:
        return graphs.take(items)
    return replace(graphs, nodes=graphs.nodes[items], y=labels_of(graphs)[items])


def adapt(config: JobConfig, model: FrozenModel, graphs: Graphs) -> Adapter:
    result = METHODS[config.method].train(make_task(config, model, graphs), config.settings())
    result.adapter.hops = config.hops
    return result.adapter.to(model.device).eval()


def predict(
    model: FrozenModel, adapter: Adapter | None, graphs: Graphs, hops: int | None = None
) -> np.ndarray:
    return score(model, adapter, replace(graphs, y=None), hops).argmax(1)


def measure(predicted: np.ndarray, truth: np.ndarray, prefix: str = "") -> Figures:
    """In percent. Macro-F1 averages over the classes that are present or predicted."""
    classes = max(predicted.max(), truth.max(), 1) + 1
    hits = np.bincount(truth[predicted == truth], minlength=classes)
    mentions = np.bincount(np.concatenate([predicted, truth]), minlength=classes)
    f1 = 200 * hits / mentions.clip(1)
    return {
        f"{prefix}f1": float(f1[mentions > 0].mean()),
        f"{prefix}positive_f1": float(f1[1]),
        f"{prefix}accuracy": float(100 * hits.sum() / len(truth)),
    }
