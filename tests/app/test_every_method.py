"""Each method once over HTTP, from the job to the scores."""

import numpy as np
import pytest
import torch

from core.methods import METHODS, PRETRAININGS
from tests.support.builders import Stack, random_graph, random_graphs
from ugprompt.connection import ServiceError


@pytest.fixture(scope="module")
def graphs():
    graphs = random_graphs(30)
    for number, graph in enumerate(graphs):
        graph.y = torch.tensor([number % 3])
        graph.x[:, number % 3] += 6
    return graphs


@pytest.fixture(scope="module")
def classifier(client, graphs):
    return client.add_model(Stack(), graphs[2:10])


@pytest.fixture(scope="module")
def encoder(client, graphs):
    return client.adapt(None, graphs, method="pretrain", hyperparameters={"epochs": 3}).model


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return {name: value.numpy() for name, value in random_graph(40, 120)}


def test_every_method_is_listed_with_its_needs_and_settings(client):
    listed = {method.name: method for method in client.methods()}
    assert set(listed) == {*METHODS, *PRETRAININGS}
    assert (listed["gppt"].labels, listed["gppt"].needs_head) == ("required", False)
    assert listed["gppt"].settings["properties"]["clusters"]["default"] == 5


@pytest.mark.parametrize("method", [key for key, way in METHODS.items() if way.labels != "unused"])
def test_a_job_gives_a_prompt_that_scores_graphs(client, classifier, graphs, method):
    job = client.adapt(classifier, graphs, method=method)
    scores = client.predict(graphs, prompt=job).scores
    assert job.report.method == method
    np.testing.assert_allclose(scores.sum(1), np.ones(30), atol=1e-5)
    shares = np.bincount(scores.argmax(1), minlength=3) / 30
    np.testing.assert_allclose(shares, job.report.after.class_shares)


def test_a_method_that_needs_labels_answers_422_without(client, classifier):
    with pytest.raises(ServiceError, match="needs labels") as refusal:
        client.submit(classifier, random_graphs(4), method="gpf")
    assert refusal.value.status == 422


def test_a_pretrained_encoder_learns_classes_from_a_few_shots(client, encoder, graphs):
    job = client.adapt(encoder, graphs[:15], method="graphprompt")
    predicted = client.predict(graphs[15:], prompt=job).scores.argmax(1)
    assert (predicted == np.arange(15) % 3).mean() > 0.7


def test_a_scoring_job_for_other_items_than_the_prompts_is_refused_at_once(
    client, encoder, graphs, network, tmp_path
):
    job = client.adapt(encoder, graphs[:15], method="graphprompt")
    with pytest.raises(ServiceError, match="classifies graphs, not nodes") as refusal:
        client.score(network | {"nodes": np.array([3])}, tmp_path / "scores.csv", prompt=job)
    assert refusal.value.status == 422


def test_the_same_encoder_classifies_nodes_and_predicts_links(client, encoder, network):
    support = network | {"nodes": np.array([3, 4]), "y": np.array([0, 1])}
    job = client.adapt(encoder, support, method="graphprompt")
    assert client.predict(support, prompt=job).scores.argmax(1).tolist() == [0, 1]

    job = client.adapt(encoder, network, method="link_prediction")
    pairs = np.array([[1, 2, 9], [2, 1, 7]])
    scores = client.predict(network | {"pairs": pairs}, prompt=job).scores
    assert scores.shape == (3, 2)
    np.testing.assert_allclose(scores[0], scores[1])
    stored = client.predict(client.add_dataset(network), prompt=job, pairs=pairs.tolist())
    np.testing.assert_allclose(stored.scores, scores, atol=1e-6)


@pytest.mark.parametrize("items", [{"nodes": np.arange(6)}, {"pairs": np.arange(12).reshape(2, 6)}])
def test_a_graph_classifier_adapts_to_nodes_and_edges_of_one_graph(
    client, classifier, network, items
):
    job = client.adapt(classifier, network | items, method="ugprompt", hops=2)
    scores = client.predict(network | items, prompt=job).scores
    assert scores.shape == (6, 3)
    assert scores.max(1).mean() == pytest.approx(job.report.after.confidence, abs=1e-5)
