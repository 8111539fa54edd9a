"""That the methods of the two papers learn, and what they make of the labels."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import sparse
from torch_geometric.data import Data
from torch_geometric.utils import stochastic_blockmodel_graph

from core.engine import Batch, FrozenModel
from core.methods import METHODS
from core.methods.config import JobConfig, check_job
from core.methods.jobs import run_job, run_pretraining
from core.methods.pretrain import Encoder, PretrainSettings, link_loss
from core.methods.triplets import draw_triplets
from core.scoring import score
from tests.support.builders import Stack, packed, random_graph, random_graphs
from ugprompt.errors import InputError
from ugprompt.program.files import ModelFile

CPU = torch.device("cpu")
NEED_LABELS = [name for name, method in METHODS.items() if method.labels == "required"]
OWN_CLASSES = [name for name in NEED_LABELS if not METHODS[name].needs_head]


def separable(labels):
    data = random_graphs(len(labels))
    for graph, label in zip(data, labels, strict=True):
        graph.x[:, label] += 6
    return replace(packed(data), y=np.array(labels))


def job(model, graphs, method, **settings):
    config = JobConfig(method=method, hyperparameters=settings)
    check_job(config, model.program, graphs, None)
    return run_job(config, model, graphs)


def pretrained(graphs, **settings):
    return run_pretraining(JobConfig(method="pretrain", hyperparameters=settings), graphs, CPU)


def communities(seed):
    torch.manual_seed(seed)
    edges = stochastic_blockmodel_graph([30] * 4, torch.eye(4) * 0.25 + 0.003)
    return packed(Data(torch.randn(120, 6), edges))


@pytest.mark.parametrize("method", NEED_LABELS)
def test_training_lowers_the_loss_on_the_labels(method):
    model, graphs = Stack().frozen(), separable([1] * 20 + [0, 2] * 4)
    (curve,) = job(model, graphs, method, epochs=20, learning_rate=0.05).report.curves
    assert curve.values[-1] < 0.9 * curve.values[0]


@pytest.mark.parametrize("method", OWN_CLASSES)
def test_a_few_shots_serve_classes_that_the_model_has_never_seen(method):
    names = ["ant", "bee", "cat", "dog"]
    graphs = replace(separable([0, 1, 2, 3] * 15), class_names=names)
    model = FrozenModel(pretrained(graphs, epochs=5))
    adapter = job(model, graphs.take(range(20)), method).adapter
    assert adapter.class_names == names
    assert (score(model, adapter, graphs).argmax(1) == graphs.y)[20:].mean() > 0.75


@pytest.mark.parametrize("method", ["graphprompt", "graphprompt_plus", "gppt"])
def test_a_class_without_a_labelled_item_is_never_predicted(method):
    model, graphs = Stack().frozen(), separable([0, 2] * 6)
    assert score(model, job(model, graphs, method, epochs=2).adapter, graphs)[:, 1].max() == 0


def test_head_tuning_is_fine_tuning_of_the_models_own_head():
    stack, graphs = Stack(), separable([0, 1, 2] * 4)
    model = stack.frozen()
    adapter = job(model, graphs, "head_tuning", epochs=5).adapter

    embedding = model.run(Batch.of(graphs, CPU)).embedding
    optimizer = torch.optim.Adam(stack.head.requires_grad_().parameters(), 0.01)
    for _ in range(5):
        optimizer.zero_grad()
        F.cross_entropy(stack.head(embedding), torch.from_numpy(graphs.y)).backward()
        optimizer.step()
    expected = stack.head(embedding).softmax(1).detach()
    assert adapter.class_names is None
    np.testing.assert_allclose(score(Stack().frozen(), adapter, graphs), expected, atol=1e-5)


@pytest.mark.parametrize(("classes", "settings"), [(4, {}), (2, {"new_classes": True})])
def test_labels_that_are_not_the_models_get_a_head_of_their_own(classes, settings):
    model, graphs = Stack().frozen(), separable(list(range(classes)) * 3)
    adapter = job(model, graphs, "head_tuning", epochs=1, **settings).adapter
    assert score(model, adapter, graphs).shape[1] == len(adapter.class_names) == classes


def test_gppt_starts_each_classifier_at_the_class_means():
    model, graphs = Stack().frozen(), separable([0, 1, 2] * 5)
    head = job(model, graphs, "gppt", epochs=1, learning_rate=1e-9).adapter
    means = model.run(Batch.of(graphs, CPU)).embedding.view(5, 3, -1).mean(0)
    torch.testing.assert_close(head.weights, means.expand_as(head.weights))
    assert len(head.centres) > 1


@pytest.mark.parametrize(
    ("labels", "cause"), [([1, 1, -1], "two classes"), ([0, 1, 10**9], "at most")]
)
def test_labels_that_cannot_make_a_head_are_refused(labels, cause):
    graphs = replace(packed(random_graphs(3)), y=np.array(labels))
    with pytest.raises(InputError, match=cause):
        job(Stack().frozen(), graphs, "graphprompt")


def test_a_triplet_is_a_link_and_an_unlinked_pair_of_one_graph():
    batch = Batch.of(packed(random_graphs(30)), CPU)
    edges = set(map(tuple, batch.edge_index.t().tolist()))
    triplets = draw_triplets(batch, 1000).t().tolist()
    assert len(triplets) > 50
    for node, neighbour, other in triplets:
        assert (node, neighbour) in edges
        assert not {(node, other), (other, node)} & edges
        assert batch.batch[node] == batch.batch[other]
        assert len({node, neighbour, other}) == 3


def test_the_pretraining_loss_is_the_papers():
    batch, nodes = Batch.of(communities(0), CPU), torch.randn(120, 5)
    source, target = batch.edge_index
    readouts = [nodes[v] + nodes[source[target == v]].sum(0) for v in range(120)]
    triplets, terms = draw_triplets(batch, 20), []
    for v, a, b in triplets.t():
        linked, unlinked = (F.cosine_similarity(readouts[v], readouts[u], 0) / 0.3 for u in (a, b))
        terms.append(-torch.log(linked.exp() / (linked.exp() + unlinked.exp())))
    torch.testing.assert_close(link_loss(nodes, batch, triplets, 0.3), torch.stack(terms).mean())


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_the_stored_encoder_is_the_one_that_was_trained(storage, tmp_path):
    graphs = packed(random_graphs(10))
    graphs = replace(graphs, x=storage(graphs.x * 5 + 3))
    batch, encoder = Batch.of(graphs, CPU), Encoder(graphs, PretrainSettings(width=8))
    encoder(batch)  # moves the batch norms' statistics
    encoder.eval().frozen(graphs).save(tmp_path / "model")

    output = FrozenModel(ModelFile.load(tmp_path / "model")).run(batch)

    torch.testing.assert_close(output.nodes, encoder(batch), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(output.embedding, batch.membership @ output.nodes)
    assert output.embedding.shape == (10, 24)


def test_pretraining_repeats_and_ignores_labels():
    graphs = separable([0, 1] * 5)
    first, second = (pretrained(replace(graphs, y=y), epochs=2) for y in (graphs.y, None))
    torch.testing.assert_close(first.weights, second.weights, rtol=0, atol=0)


def test_link_prediction_ranks_likely_links_above_unlikely_ones():
    graph = communities(0)
    model = FrozenModel(pretrained(graph, epochs=30, learning_rate=0.01))
    adapter = job(model, graph, "link_prediction").adapter
    first = np.arange(120)
    same, other = first // 30 * 30 + (first + 7) % 30, (first + 45) % 120
    likely, unlikely = (
        score(model, adapter, replace(graph, pairs=np.stack([first, second])))[:, 1]
        for second in (same, other)
    )
    assert (likely[:, None] > unlikely).mean() > 0.85
    assert unlikely.mean() < 0.5 < likely.mean()


def test_methods_that_learn_from_edges_refuse_what_they_cannot_use():
    with pytest.raises(InputError, match="edges"):
        check_job(JobConfig(method="pretrain"), None, packed(random_graphs(2)), None)
    with pytest.raises(InputError, match="encoder without a head"):
        job(Stack().frozen(), packed(random_graph(9, 12)), "link_prediction")
