"""UGPrompt's experiment (section 5 and A.3.3): a source model meets the shifted other half."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from safetensors.torch import load_file, save_file
from scipy.stats import entropy

from core.engine import FrozenModel
from core.experiments import datasets, shifts
from core.experiments.measures import adapt, choose, labels_of, measure, predict
from core.experiments.runs import Figures, Trial, Workspace
from core.experiments.source import Recipe, train_source
from core.graphs import Graphs
from core.methods.config import JobConfig
from core.models import from_state_dict

BASE = "base"
SOURCE_SUBGRAPHS = 8000  # that a node set's source model sees


@dataclass(frozen=True)
class Domain:
    graphs: Graphs
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def _domain(graphs: Graphs, rng: np.random.Generator) -> Domain:
    """As in the authors' code, each domain is standardized by its own statistics."""
    count, share = len(labels_of(graphs)), 0.6 if graphs.nodes is None else 0.3
    cuts = [round(share * count), round((share + 0.1) * count)]
    train, validation, test = np.split(rng.permutation(count), cuts)
    seen = shifts.dense_features(choose(graphs, train))
    deviation = seen.std(axis=0)
    x = (shifts.dense_features(graphs) - seen.mean(axis=0)) / np.where(deviation, deviation, 1)
    return Domain(replace(graphs, x=x), train, validation, test)


@lru_cache(maxsize=4)
def _domains(data: Path, dataset: str, shift: str, seed: int) -> list[Domain]:
    rng = np.random.default_rng([seed, 1])
    return [_domain(half, rng) for half in shifts.split(datasets.load(dataset, data), shift, seed)]


@dataclass(frozen=True)
class ShiftTrial(Trial):
    shift: str
    conv: Literal["gcn", "gat"]
    label_percent: int = 0  # of the target's training items

    def prerequisite(self) -> "ShiftTrial":
        return replace(self, method=BASE, settings={}, label_percent=0)

    def run(self, workspace: Workspace) -> Figures:
        source, target = _domains(workspace.data, self.dataset, self.shift, self.seed)
        model, truth = self._source_model(source, workspace), labels_of(target.graphs)
        hops = None if target.graphs.nodes is None else Recipe.hops
        adapter = None
        if self.method != BASE:
            config = JobConfig(
                method=self.method,
                seed=self.seed,
                use_labels=self.label_percent > 0,
                hops=hops,
                hyperparameters=self.settings,
            )
            known = truth[target.train]
            known[round(len(known) * self.label_percent / 100) :] = -1
            adapter = adapt(config, model, replace(choose(target.graphs, target.train), y=known))

        figures = _class_balance(truth[target.test])
        for prefix, used, items in [
            ("", adapter, target.test),
            ("validation_", adapter, target.validation),
            ("base_", None, target.test),
        ]:
            predicted = predict(model, used, choose(target.graphs, items), hops)
            figures |= measure(predicted, truth[items], prefix)
        return figures

    def _source_model(self, source: Domain, workspace: Workspace) -> FrozenModel:
        graphs, device = source.graphs, workspace.device
        recipe = Recipe(self.conv, epochs=150 if self.dataset == "ENZYMES" else 60)
        if graphs.nodes is not None:
            epochs = math.ceil(SOURCE_SUBGRAPHS / len(source.train))
            recipe = Recipe(self.conv, width=512, epochs=epochs, learning_rate=0.001)
        path = workspace.model_path(self.prerequisite())
        if not path.exists():
            parts = source.train, source.validation
            save_file(train_source(graphs, recipe, self.seed, device, parts), path)
        return FrozenModel(from_state_dict(load_file(path), recipe.architecture), device)


def _class_balance(labels: np.ndarray) -> Figures:
    """Eq. 9 and 10, in percent."""
    counts = np.unique_counts(labels).counts
    return {
        "imbalance": float(100 * counts.max() / counts.min()),
        "entropy": float(100 * entropy(counts, base=max(2, len(counts)))),
    }
