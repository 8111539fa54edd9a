from concurrent.futures import ThreadPoolExecutor

import pytest

from core.store.tables import Prompt
from tests.support.api import (
    adapt,
    as_json,
    deploy,
    finish,
    npz,
    ok,
    post_dataset,
    post_model,
    refused,
    submit,
    target_graphs,
    unique,
)
from tests.support.builders import Stack, random_graph
from tests.support.jobs import predict
from tests.support.processes import wait_until


@pytest.fixture(scope="module")
def prompts(api):
    return [adapt(api, seed)["prompt"] for seed in range(3)]


def test_rolling_back_undoes_one_promotion_at_a_time(api, prompts):
    name = unique("screen")
    for prompt in (*prompts, prompts[-1]):
        deploy(api, prompt, name)
        assert ok(predict(api, deployment=name))["prompt"] == prompt
    for prompt in prompts[1], prompts[0]:
        assert ok(api.post(f"/deployments/{name}/rollback"))["prompt"] == prompt
        assert ok(predict(api, deployment=name))["prompt"] == prompt
    refused(api.post(f"/deployments/{name}/rollback"), 409, "no_earlier_prompt")
    history = ok(api.get(f"/deployments/{name}/history"))["items"]
    assert [line["action"] for line in history] == ["rollback"] * 2 + ["promote"] * 3
    assert ok(api.get("/deployments"))["items"][0]["version"] == history[0]["version"] == 5


def test_a_failed_promotion_or_rollback_changes_nothing(api, prompts):
    gone = adapt(api)["prompt"]
    deployment = deploy(api, prompts[0], deploy(api, gone)["name"])
    path = f"/deployments/{deployment['name']}"
    api.delete(f"/prompts/{gone}")
    refused(api.put(path, json={"prompt": gone}), 404, "not_found")
    assert gone in refused(api.post(f"{path}/rollback"), 409, "no_earlier_prompt")
    assert ok(api.get(path)) == deployment


def test_json_without_its_media_type_is_told_so(api):
    response = api.put("/deployments/screen", content='{"prompt": "p"}')
    assert "Content-Type" in refused(response, 422, "invalid_json")


def test_promotions_at_the_same_moment_take_turns(api, prompts):
    name = unique("screen")
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda prompt: deploy(api, prompt, name), prompts))
    results.sort(key=lambda deployment: deployment["version"])
    assert [deployment["version"] for deployment in results] == [1, 2, 3]
    assert ok(api.get(f"/deployments/{name}")) == results[-1]


@pytest.mark.parametrize("shift", [0, 5])
def test_traffic_drifts_only_when_its_features_move(api, adapted, shift):
    name, graphs = deploy(api, adapted["prompt"])["name"], target_graphs()
    for graph in graphs:
        graph.x[:, 2] += shift
    for part in (graphs[:1], graphs[1:]):
        ok(api.post("/predict", json={"deployment": name, "graphs": as_json(part)}))
    wait_until(lambda: ok(api.get(f"/deployments/{name}/drift"))["items"] == 64)
    drift = ok(api.get(f"/deployments/{name}/drift"))["drift"]
    assert drift["drifted"] == bool(shift)
    assert ("feature 2" in [signal["name"] for signal in drift["signals"]]) == bool(shift)
    gauge = f'ugprompt_deployment_drift{{deployment="{name}"}} {drift["score"]}'
    assert gauge in api.get("/metrics").text


def test_traffic_from_a_stored_graph_counts_the_columns_that_the_model_reads(api):
    names, graph = list("abcdef"), random_graph(60, 200, features=7)
    graph.x[:, 0] += 9
    model = ok(post_model(api, Stack(pool="none"), preprocessing={"feature_names": names}))["id"]
    dataset = ok(post_dataset(api, npz([graph], feature_names=["unread", *names])))["id"]
    prompt = finish(api, submit(api, model, dataset, {}))["prompt"]
    name = deploy(api, prompt)["name"]
    for nodes in (None, list(range(60))):
        ok(api.post("/predict", json={"deployment": name, "dataset": dataset, "nodes": nodes}))
    wait_until(lambda: ok(api.get(f"/deployments/{name}/drift"))["items"] == 120)
    assert ok(api.get(f"/deployments/{name}/drift"))["drift"]["score"] == 0


def test_a_damaged_summary_takes_only_its_own_gauge_from_the_metrics(api, service, adapted):
    prompt = adapt(api, seed=77)["prompt"]
    sound, damaged = (deploy(api, each)["name"] for each in (adapted["prompt"], prompt))
    store = service.store()
    with store.database.read() as session:
        store.blobs.delete(session.get_one(Prompt, prompt).fitted_blob)
    refused(api.get(f"/deployments/{damaged}/drift"), 500, "damaged_file")
    metrics = api.get("/metrics").text
    api.delete(f"/deployments/{damaged}")
    assert sound in metrics and damaged not in metrics
