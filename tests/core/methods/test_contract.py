"""What every entry of METHODS promises, on every kind of model and item that it accepts."""

import copy
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest
import torch
from scipy import sparse
from torch import nn
from torch_geometric import nn as gnn

from core.engine import FrozenModel, items_of
from core.graphs import Graphs
from core.methods import METHODS, loop
from core.methods.config import JobConfig, check_job
from core.methods.jobs import run_job, run_pretraining
from core.methods.task import Monitor
from core.models import Architecture, conform, from_state_dict
from core.prompts import load_adapter, save_adapter
from core.scoring import score
from tests.support.builders import Stack, packed, random_graph, random_graphs
from ugprompt.errors import InputError
from ugprompt.program.export import record
from ugprompt.program.files import ModelFile
from ugprompt.program.schema import Scaler

ITEMS = 24


@dataclass
class Case:
    file: ModelFile
    graphs: Graphs
    hops: int | None = None


class Molecules(nn.Module):
    """Integer features and edge attributes, so the prompt sits after an embedding."""

    def __init__(self):
        super().__init__()
        self.atoms = nn.Embedding(5, 8)
        self.conv = gnn.GINEConv(nn.Linear(8, 8), edge_dim=2)
        self.head = nn.Linear(8, 3)

    def forward(self, x, edge_index, edge_attr, batch):
        nodes = self.conv(self.atoms(x[:, 0]), edge_index, edge_attr).relu()
        return self.head(gnn.global_mean_pool(nodes, batch))


def stack_file(*args, output=None, **options):
    stack = Stack(*args, **options)
    return from_state_dict(stack.state_dict(), Architecture(**stack.architecture, output=output))


@cache
def case(name):
    many = replace(packed(random_graphs(ITEMS)), y=np.resize([0, 1, 2, -1], ITEMS))
    one = replace(packed(random_graph(60, 120)), y=many.y)
    nodes = replace(one, nodes=np.arange(ITEMS) * 2)
    pairs = replace(one, pairs=np.stack([nodes.nodes, nodes.nodes[::-1] + 1]))
    if name.startswith("encoder"):
        config = JobConfig(method="pretrain", hyperparameters={"epochs": 2, "width": 4})
        graphs = {"encoder, graphs": many, "encoder, nodes": nodes, "encoder, pairs": pairs}[name]
        return Case(run_pretraining(config, many, torch.device("cpu")), graphs)
    if name == "sparse nodes, scaler":
        file = stack_file("sage", pool="none")
        scaler = Scaler(mean=[0.5] * 6, scale=[2] * 6)
        file.program = file.program.model_copy(update={"scaler": scaler})
        return Case(file, replace(nodes, x=sparse.csr_array(4 * nodes.x.clip(0))))
    if name == "node model, pairs":
        return Case(stack_file(pool="none"), pairs)
    if name == "molecules":
        data = random_graphs(ITEMS)
        for graph in data:
            graph.x = torch.randint(5, (graph.num_nodes, 1))
            graph.edge_attr = torch.randn(graph.num_edges, 2)
        file = record(Molecules().eval(), data[2:8])
        return Case(file, conform(file.program, replace(packed(data), y=many.y)))
    return {
        "graphs": Case(stack_file("gcn", "batch"), many),
        "subgraphs of nodes": Case(stack_file("gat"), nodes, hops=2),
        "subgraphs of pairs": Case(stack_file("gin", pool="max"), pairs, hops=1),
        "independent labels": Case(
            stack_file(output="sigmoid"), replace(many, y=np.resize([1, 0, 0, 1, -1], (ITEMS, 3)))
        ),
    }[name]


def cases_for(method):
    if method.labels == "unused":
        return ["encoder, pairs", "node model, pairs"]
    names = ["graphs", "sparse nodes, scaler", "subgraphs of nodes", "subgraphs of pairs"]
    names += ["molecules", *["independent labels"] * method.independent_labels]
    headless = ["encoder, graphs", "encoder, nodes", "encoder, pairs", "node model, pairs"]
    return names if method.needs_head else names + headless


VARIANTS = {name: (name, {}) for name in METHODS}
VARIANTS["token graph"] = "ugprompt", {"prompt": "token_graph", "augmentation": "edges"}


@dataclass
class Job:
    config: JobConfig
    case: Case
    device: str = "cpu"

    def run(self, graphs=None, monitor=None):
        self.model = FrozenModel(self.case.file, self.device)
        check_job(self.config, self.model.program, graphs or self.case.graphs, None)
        return run_job(self.config, self.model, graphs or self.case.graphs, None, monitor).adapter

    def score(self, adapter, graphs=None):
        return score(self.model, adapter, graphs or self.case.graphs)


@cache
def trained(variant, name):
    method, settings = VARIANTS[variant]
    quick = {"epochs": 3, "batch_size": 10}.items()
    settings = settings | {k: v for k, v in quick if k in METHODS[method].settings.model_fields}
    job = Job(JobConfig(method=method, hops=case(name).hops, hyperparameters=settings), case(name))
    return job, job.run()


every_job = pytest.mark.parametrize(
    ("variant", "name"),
    [(key, name) for key, (method, _) in VARIANTS.items() for name in cases_for(METHODS[method])],
)


@every_job
def test_the_base_model_is_unchanged(variant, name):
    job, _ = trained(variant, name)
    before = copy.deepcopy(job.case.file)
    job.run()
    torch.testing.assert_close(job.case.file.weights, before.weights, rtol=0, atol=0)
    batch = items_of(job.model, job.case.graphs, job.case.hops).batch(np.arange(ITEMS))
    assert torch.equal(job.model.run(batch).embedding, FrozenModel(before).run(batch).embedding)


@every_job
def test_a_saved_prompt_scores_the_same_after_loading(variant, name, tmp_path):
    job, adapter = trained(variant, name)
    save_adapter(adapter, tmp_path / "prompt")
    scores = job.score(adapter)
    assert len(scores) == ITEMS
    np.testing.assert_array_equal(job.score(load_adapter(tmp_path / "prompt")), scores)


@every_job
def test_an_item_scores_the_same_alone_and_in_a_batch(variant, name, monkeypatch):
    job, adapter = trained(variant, name)
    graphs, together = replace(job.case.graphs, y=None), job.score(adapter)
    monkeypatch.setattr("core.engine.nodes.NODES_WORTH_CUTTING", 2)  # as on a large graph
    for item in range(0, ITEMS, 3):
        if graphs.count > 1:
            alone = graphs.take([item])
        elif graphs.pairs is None:
            alone = replace(graphs, nodes=graphs.nodes[[item]])
        else:
            alone = replace(graphs, pairs=graphs.pairs[:, [item]])
        np.testing.assert_allclose(job.score(adapter, alone)[0], together[item], atol=1e-5)


class Forgetful(Monitor):
    """Keeps only the first state that it is given, as if the worker had died after that."""

    state = None

    def save(self, state):
        self.state = self.state or state

    def restore(self):
        return self.state


@every_job
def test_a_seed_repeats_even_when_the_job_resumes(variant, name, monkeypatch):
    job, adapter = trained(variant, name)
    monkeypatch.setattr(loop, "SAVE_SECONDS", -1)
    monitor = Forgetful()
    for _ in ("from the start", "from the saved epoch"):
        np.testing.assert_array_equal(job.score(job.run(monitor=monitor)), job.score(adapter))


@every_job
def test_changing_the_labels_of_test_items_changes_no_prediction(variant, name):
    job, adapter = trained(variant, name)
    relabelled = replace(job.case.graphs, y=np.roll(job.case.graphs.y, 1))
    scores = job.score(adapter)
    np.testing.assert_array_equal(job.score(adapter, relabelled), scores)
    # Only a method that was given labels to train on may depend on those of its job.
    same = np.array_equal(job.score(job.run(relabelled)), scores)
    assert same != job.config.sees_labels()


@pytest.mark.parametrize(
    "method", [key for key, way in METHODS.items() if way.labels == "required"]
)
@pytest.mark.parametrize("y", [None, np.full(ITEMS, -1)])
def test_a_method_that_needs_labels_refuses_a_job_without(method, y):
    graphs, program = replace(case("graphs").graphs, y=y), case("graphs").file.program
    with pytest.raises(InputError, match="needs labels"):
        check_job(JobConfig(method=method), program, graphs, None)


@pytest.mark.cuda
@every_job
def test_a_prompt_trained_on_a_gpu_scores_the_same_on_a_cpu(variant, name):
    on_cpu, _ = trained(variant, name)
    on_gpu = replace(on_cpu, device="cuda")
    adapter = on_gpu.run()
    np.testing.assert_allclose(on_gpu.score(adapter), on_cpu.score(adapter.cpu()), atol=1e-4)
