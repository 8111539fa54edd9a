"""A recorded module, loaded as an upload and run by the engine, is the module."""

from functools import cache

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch as PygBatch

from core.engine import Batch, Features, FrozenModel
from core.methods.config import JobConfig
from core.methods.jobs import run_job
from core.models import conform, load_model
from core.scoring import score
from tests.support.builders import packed
from tests.support.modules import MODULES, build, examples, graph
from ugprompt import export

ENDINGS = {
    "AttentionOnNodes": lambda logits: logits.log_softmax(1),
    "Residual": lambda logits: logits.softmax(1)[:, 1],
    "IntegerFeatures": lambda logits: logits.softmax(1),
    "Ensemble": lambda logits: logits.softmax(1),
}
UNSEEN = {
    "other sizes": [(23, 61), (2, 1), (40, 33), (9, 30)],
    "one node": [(1, 0)],
    "no edges": [(4, 0), (1, 0), (2, 0)],
    "self loops": [(1, 2), (2, 9)],
}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    @cache
    def load(name):
        module = build(name)
        path = export(module, examples(module.kind), tmp_path_factory.mktemp(name) / "model")
        file = load_model(path)
        assert file.verified
        return module, FrozenModel(file)

    return load


def own_output(module, graphs, prompt):
    """With the prompt added by hand: to x, or at the layer `embed` where x holds codes."""
    batch = PygBatch.from_data_list(graphs).clone()
    if module.kind in ("molecules", "elements"):
        hook = module.embed.register_forward_hook(lambda _, args, output: output + prompt)
    elif module.kind == "mixed":
        hook = module.embed.register_forward_pre_hook(lambda _, args: args[0] + prompt)
    else:
        batch.x = batch.x + prompt
        return module.logits(batch)
    with hook:
        return module.logits(batch)


@pytest.mark.parametrize("name", MODULES)
def test_logits_and_prompt_gradients_are_the_modules_own(recorded, name):
    module, model = recorded(name)
    torch.manual_seed(1)
    for sizes in UNSEEN.values():
        graphs = [graph(*size, module.kind) for size in sizes]
        batch = Batch.of(conform(model.program, packed(graphs)), "cpu")
        x = model.features(batch).dense()
        prompt = torch.randn_like(x).mul(0.3).requires_grad_()
        output = model.run(batch, Features(x + prompt))
        assert len(output.nodes) == batch.x.shape[0]
        got = ENDINGS.get(name, torch.clone)(output.logits)
        upstream = torch.randn_like(got)
        with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t):
            expected = own_output(module, graphs, prompt).reshape(got.shape)

        torch.testing.assert_close(got, expected, atol=1e-4, rtol=0)
        gradients = [torch.autograd.grad(out, prompt, upstream)[0] for out in (got, expected)]
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)
        assert sizes != UNSEEN["other sizes"] or gradients[1].abs().max() > 1e-3


@pytest.mark.parametrize("name", MODULES)
def test_a_job_finishes_and_its_prompt_changes_the_scores(recorded, name):
    module, model = recorded(name)
    graphs = conform(model.program, packed(examples(module.kind, 24)))
    config = JobConfig(method="ugprompt", hyperparameters={"epochs": 2, "threshold": 0.3})

    prompted = score(model, run_job(config, model, graphs).adapter, graphs)

    np.testing.assert_allclose(prompted.sum(1), 1, atol=1e-5)
    assert not np.array_equal(prompted, score(model, None, graphs))


@pytest.mark.parametrize(
    ("name", "convs"),
    [
        ("Tutorial", 2),
        ("AttentionOnNodes", 2),
        ("Weighted", 2),
        ("ReadoutPerLayer", 2),
        ("ReadyMadeGat", 2),
    ],
)
def test_known_layers_take_the_fast_path(recorded, name, convs):
    assert recorded(name)[1].reach == convs


@pytest.mark.cuda
@pytest.mark.parametrize("name", MODULES)
def test_a_module_on_a_gpu_is_recorded_and_adapted_there(name, tmp_path):
    module = build(name).cuda()
    file = load_model(export(module, examples(module.kind), tmp_path / "model"))
    model, graphs = FrozenModel(file, "cuda"), conform(file.program, packed(examples(module.kind)))

    expected = score(FrozenModel(file), None, graphs)
    np.testing.assert_allclose(score(model, None, graphs), expected, atol=1e-3)
    run_job(JobConfig(method="ugprompt", hyperparameters={"epochs": 1}), model, graphs)


def test_codes_are_prompted_after_their_embedding(recorded):
    _, model = recorded("VirtualNode")
    assert (model.program.features, model.prompt_width) == (3, 8)
    assert model.program.categories == {"x": [9, 4, 5], "edge_attr": [3, 2]}
