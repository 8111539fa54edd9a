import numpy as np
import pytest

from tests.support.api import CLASS_NAMES, ok, refused, target_graphs


@pytest.fixture
def path(adapted):
    return f"/prompts/{adapted['prompt']}/audit"


def test_labelling_every_change_gives_the_exact_gain(api, adapted, path):
    request = {"prompt": adapted["prompt"], "dataset": adapted["dataset"], "include_base": True}
    answer = ok(api.post("/predict", json=request))
    after, before = np.array(answer["labels"]), np.argmax(answer["base_scores"], 1)
    truth = np.random.default_rng(0).integers(3, size=64)
    items = ok(api.get(path, params={"size": 1000}))["items"]
    assert sorted(item["item"] for item in items) == np.flatnonzero(after != before).tolist()
    labels = {item["id"]: CLASS_NAMES[truth[item["item"]]] for item in items}
    gain = ok(api.post(path, json={"labels": labels}))
    exact = np.mean(after == truth) - np.mean(before == truth)
    assert [gain["low"], gain["gain"], gain["high"]] == pytest.approx([exact] * 3)
    assert ok(api.get(path))["gain"] == gain


def test_a_sample_shows_each_graph_with_its_id(api, path):
    items, graphs = ok(api.get(path, params={"size": 3}))["items"], target_graphs()
    assert len(items) == 3
    for item in items:
        graph = graphs[item["item"]]
        edges = {tuple(sorted(edge)) for edge in graph.edge_index.T.tolist()}
        assert item["name"] == f"g{item['item']}"
        assert item["graph"]["nodes"] == graph.num_nodes
        assert set(map(tuple, item["graph"]["edges"])) == edges


@pytest.mark.parametrize("label", ["dog", 3, -1, 1.5, True, None, 10**30])
def test_a_label_must_be_a_class(api, path, label):
    (item,) = ok(api.get(path, params={"size": 1}))["items"]
    refused(api.post(path, json={"labels": {item["id"]: label}}), 422, "invalid_input")
