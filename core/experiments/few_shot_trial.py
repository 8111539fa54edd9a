"""GraphPrompt's experiment: a few labels a class, on an encoder pre-trained without labels."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from core.engine import Batch, FrozenModel, items_of
from core.experiments import datasets
from core.experiments.measures import adapt, choose, labels_of, measure, predict
from core.experiments.runs import Figures, Trial, Workspace
from core.experiments.source import train_classifier
from core.graphs import Graphs
from core.methods.config import JobConfig
from core.methods.jobs import run_pretraining
from core.methods.pretrain import Encoder, PretrainSettings
from ugprompt.program.files import ModelFile

ENCODERS = 5  # tasks take turns among this many, each pre-trained from its own seed
NODE_TYPES = 3  # of PROTEINS and of ENZYMES
MIN_TASK_NODES = 50


@lru_cache(maxsize=2)
def _load(data: Path, dataset: str, level: str) -> Graphs:
    """For a node task on a TUDataset, the one-hot node label leaves x and becomes y."""
    graphs = datasets.load(dataset, data)
    if level == "graph" or graphs.nodes is not None:
        return graphs
    x, types = np.hsplit(np.asarray(graphs.x), [-NODE_TYPES])
    return replace(graphs, x=x.copy(), nodes=np.arange(len(x)), y=types.argmax(axis=1))


def _one_graph(graphs: Graphs, rng: np.random.Generator) -> Graphs:
    labels = np.split(labels_of(graphs), graphs.ptr[1:-1])
    suitable = [i for i, y in enumerate(labels) if len(y) >= MIN_TASK_NODES and y.min() < y.max()]
    return graphs.take([rng.choice(suitable)])


def draw_task(labels: np.ndarray, shots: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Support, validation and test items. The first two hold `shots` of each class, if it has."""
    by_class = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    parts = zip(*(np.split(items, [shots, 2 * shots]) for items in by_class), strict=True)
    return [np.concatenate(part) for part in parts]


class SupervisedGin(nn.Module):
    """The encoder with a linear head, trained from scratch on the support items."""

    def __init__(self, graphs: Graphs, settings: PretrainSettings, classes: int) -> None:
        super().__init__()
        self.encoder = Encoder(graphs, settings)
        self.head = nn.Linear(settings.width * settings.layers, classes)

    def forward(self, batch: Batch) -> Tensor:
        nodes = self.encoder(batch)
        return self.head(batch.membership @ nodes if batch.nodes is None else nodes[batch.nodes])


@dataclass(frozen=True)
class FewShotTrial(Trial):
    """`method` is a method of the service, or `majority`, `untrained` or `supervised`."""

    level: Literal["graph", "node"]
    shots: int
    encoder: dict[str, Any]  # the settings of `pretrain`

    def prerequisite(self) -> "FewShotTrial":
        return replace(self, seed=self.seed % ENCODERS, method="pretrain", settings={}, shots=0)

    def run(self, workspace: Workspace) -> Figures:
        corpus = _load(workspace.data, self.dataset, self.level)
        path = workspace.model_path(self.prerequisite())
        if not path.exists():
            seed = self.prerequisite().seed
            config = JobConfig(method="pretrain", seed=seed, hyperparameters=self.encoder)
            run_pretraining(config, corpus, torch.device(workspace.device)).save(path)
        if self.method == "pretrain":
            return {}
        rng = np.random.default_rng([self.seed, self.shots])
        graphs = corpus if self.level == "graph" else _one_graph(corpus, rng)
        truth = labels_of(graphs)
        support, validation, test = draw_task(truth, self.shots, rng)
        if not len(test):
            raise ValueError(f"{self.shots} shots leave no item of this task to test on")
        torch.manual_seed(self.seed)
        model = FrozenModel(ModelFile.load(path), workspace.device)
        if self.method == "majority":
            predicted = np.full_like(truth, np.bincount(truth).argmax())
        elif self.method == "supervised":
            predicted = self._supervised(model, corpus, graphs, (support, validation))
        else:
            method = self.method
            if method == "untrained":
                encoder = Encoder(corpus, PretrainSettings(**self.encoder))
                method, model = "graphprompt", FrozenModel(encoder.frozen(corpus), model.device)
            config = JobConfig(method=method, seed=self.seed, hyperparameters=self.settings)
            predicted = predict(model, adapt(config, model, choose(graphs, support)), graphs)
        figures = measure(predicted[test], truth[test])
        return figures | measure(predicted[validation], truth[validation], "validation_")

    def _supervised(
        self,
        model: FrozenModel,
        corpus: Graphs,
        graphs: Graphs,
        parts: tuple[np.ndarray, np.ndarray],
    ) -> np.ndarray:
        labels, items = labels_of(graphs), items_of(model, graphs)
        settings = PretrainSettings(**self.encoder)
        module = SupervisedGin(corpus, settings, int(labels.max()) + 1).to(model.device)
        train_classifier(module, items, labels, parts, **self.settings)
        with torch.no_grad():
            return torch.cat([module(batch) for batch in items.blocks()]).argmax(1).cpu().numpy()
