import io
import json

import numpy as np
import pytest
from safetensors.torch import load
from torch_geometric.utils import k_hop_subgraph

from tests.support.api import (
    CLASS_NAMES,
    NPZ,
    STRONG,
    as_json,
    finish,
    npz,
    ok,
    plain_scores,
    post_dataset,
    post_model,
    refused,
    submit,
)
from tests.support.builders import Stack, random_graph, random_graphs
from tests.support.jobs import GRAPH


def post_npz(api, content, accept="*/*", **query):
    headers = {"Content-Type": NPZ, "Accept": accept}
    return api.post("/predict", params=query, content=content, headers=headers)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("count", [1, 5, 600], ids=["one", "small", "large"])
def test_json_and_npz_give_the_scores_of_plain_pyg(api, adapted, count):
    graphs = random_graphs(count, seed=3)
    base = plain_scores(Stack(), graphs)
    request = {"prompt": adapted["prompt"], "include_base": True}
    as_text = ok(api.post("/predict", json=request | {"graphs": as_json(graphs)}))
    binary = np.load(io.BytesIO(post_npz(api, npz(graphs), NPZ, **request).content))
    bare = ok(post_npz(api, npz(graphs), model=adapted["model"]))
    assert_close(bare["scores"], base)
    assert bare["prompt"] is None

    tokens = load(api.get(f"/prompts/{adapted['prompt']}/download").content)["tokens"]
    for graph in graphs:
        graph.x = graph.x + (graph.x @ tokens.T).softmax(1) @ tokens
    for answer in (as_text, binary):
        assert_close(answer["scores"], plain_scores(Stack(), graphs))
        assert_close(answer["base_scores"], base)
        assert list(answer["labels"]) == np.argmax(answer["scores"], 1).tolist()
        assert list(answer["class_names"]) == CLASS_NAMES
        assert (answer["model"], answer["prompt"]) == (adapted["model"], adapted["prompt"])


def test_the_users_ids_come_back_and_labels_are_ignored(api, adapted):
    graphs = [GRAPH | {"id": "<b>é", "y": "unheard of"}, GRAPH | {"id": 7, "y": "odd"}]
    answer = ok(api.post("/predict", json={"model": adapted["model"], "graphs": graphs}))
    assert answer["ids"] == ["<b>é", "7"]


def test_reverse_edges_are_added_on_request(api, adapted):
    one_way = {"model": adapted["model"], "graphs": [GRAPH | {"edge_index": [[0], [1]]}]}
    both, added, left = (
        ok(api.post("/predict", json=one_way | change))["scores"]
        for change in ({"graphs": [GRAPH]}, {"add_reverse_edges": True}, {})
    )
    assert added == both != left


def test_a_node_classifier_scores_the_nodes_of_a_sent_or_stored_graph_by_id(api):
    model, graph = Stack(pool="none"), random_graph(60, 200)
    ids, rows = [str(100 - row) for row in range(60)], [7, 0, 59, 7]
    nodes, content = [100 - row for row in rows], npz([graph], node_ids=ids)
    model_id, dataset = ok(post_model(api, model))["id"], ok(post_dataset(api, content))["id"]
    config = {"method": "ugprompt", "hyperparameters": STRONG}
    prompt = finish(api, submit(api, model_id, dataset, config))["prompt"]
    request = {"prompt": prompt, "include_base": True, "nodes": nodes}
    sent = {"graphs": [as_json([graph])[0] | {"node_ids": ids}]}
    expected = ok(post_npz(api, npz([graph], nodes=rows), prompt=prompt))["scores"]
    for source in (sent, {"dataset": dataset}, {"dataset": dataset}):
        answer = ok(api.post("/predict", json=request | source))
        assert answer["ids"] == list(map(str, nodes))
        assert_close(answer["scores"], expected)
        assert_close(answer["base_scores"], plain_scores(model, [graph])[rows])
    stored = request | {"dataset": dataset}
    assert "nodes[1]" in refused(
        api.post("/predict", json=stored | {"nodes": [100, 3]}), 422, "unknown_node"
    )
    pairs = {"nodes": None, "pairs": [[100], [99]]}
    for source in (sent, {"dataset": dataset}):
        response = api.post("/predict", json=request | source | pairs)
        assert "`pairs`" in refused(response, 422, "invalid_input")
    api.delete(f"/datasets/{dataset}")
    refused(api.post("/predict", json=stored), 404, "not_found")


def test_a_node_classifier_has_no_base_scores_for_pairs(api):
    model, graph = ok(post_model(api, Stack(pool="none")))["id"], random_graph(30, 80)
    dataset = ok(post_dataset(api, npz([graph])))["id"]
    prompt = finish(api, submit(api, model, dataset, {"method": "link_prediction"}))["prompt"]
    request = {"prompt": prompt, "dataset": dataset, "pairs": [[0], [1]]}
    assert len(ok(api.post("/predict", json=request))["scores"]) == 1
    response = api.post("/predict", json=request | {"include_base": True})
    assert "include_base" in refused(response, 422, "invalid_input")


def test_a_graph_classifier_scores_a_node_by_the_subgraph_around_it(api, adapted):
    graph = random_graph(30, 40)
    graph.edge_index = graph.edge_index.repeat(1, 2)
    graph.edge_index[:, 40:] = graph.edge_index[:, :40].flip(0)
    request = {"model": adapted["model"], "graphs": as_json([graph]), "nodes": [4]}
    assert "hops" in refused(api.post("/predict", json=request), 422, "invalid_input")
    around = graph.subgraph(k_hop_subgraph(4, 2, graph.edge_index, num_nodes=30)[0])
    answer = ok(api.post("/predict", json=request | {"hops": 2}))
    assert_close(answer["scores"], plain_scores(Stack(), [around]))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"graphs": [GRAPH, GRAPH | {"edge_index": [[1], [2]]}]}, "graphs[1]"),
        ({"graphs": [GRAPH | {"x": [[1] * 5] * 2}]}, "5 features"),
        ({"graphs": [GRAPH | {"x": [[1e39] * 6] * 2}]}, "x[0][0]"),
        ({"graphs": [GRAPH | {"x": [[float("nan")] * 6] * 2}]}, "NaN"),
        ({"graphs": [GRAPH | {"x": [["a"] * 6] * 2}]}, "graphs[0].x[0][0]"),
        ({"graphs": []}, "no graphs"),
        ({"graphs": None}, "`graphs` and `dataset`"),
        ({"deployment": "too"}, "exactly one"),
        ({"prompt": None}, "exactly one"),
        ({"hops": 2}, "hops"),
        ({"nodes": [10**30]}, "nodes[0]"),
        ({"promt": "p"}, "promt"),
    ],
)
def test_a_bad_request_is_told_its_cause(api, adapted, change, words):
    request = {"prompt": adapted["prompt"], "graphs": [GRAPH]} | change
    response = api.post("/predict", content=json.dumps(request))
    assert response.status_code == 422
    assert words in response.json()["detail"]


def test_a_body_of_the_wrong_kind_is_refused(api, adapted):
    content = npz(random_graphs(1))
    assert NPZ in refused(api.post("/predict", content=content), 422, "invalid_json")
    assert post_npz(api, b"{}", model=adapted["model"]).status_code == 422
    refused(api.get("/predict"), 405, "method_not_allowed")
    assert "modle" in refused(post_npz(api, content, modle="m"), 422, "invalid_input")
