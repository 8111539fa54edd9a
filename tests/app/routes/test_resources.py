import numpy as np
import pytest
from safetensors.torch import load

from core.profiles import make_profile
from tests.support.api import (
    adapt,
    deploy,
    npz,
    ok,
    post_dataset,
    post_model,
    refused,
    unique,
)
from tests.support.builders import Stack, packed, random_graphs
from tests.support.jobs import predict


def test_a_model_goes_by_its_name_until_it_is_deleted(api):
    name = unique("modèle 1")
    model = ok(post_model(api, name=name))
    assert ok(api.get(f"/models/{name}")) == model
    assert (model["features"], model["classes"], model["verified"]) == (6, 3, False)
    assert model["architecture"]["pool"] == "mean"
    assert ok(predict(api, model=name))["model"] == model["id"]
    refused(post_model(api, name=name), 409, "name_taken")
    assert api.delete(f"/models/{name}").status_code == 204
    refused(predict(api, model=name), 404, "not_found")
    successor = ok(post_model(api, Stack(seed=1), name=name))
    assert ok(predict(api, model=name))["model"] == successor["id"]


def test_a_dataset_shows_its_size(api):
    graphs = random_graphs(4)
    dataset = ok(post_dataset(api, npz(graphs, y=[0, -1, 2, 1])))
    assert (dataset["graphs"], dataset["labeled"]) == (4, 3)
    assert dataset["nodes"] == sum(graph.num_nodes for graph in graphs)
    assert ok(api.get("/datasets", params={"limit": 1}))["items"] == [dataset]


def test_a_repeated_upload_under_an_idempotency_key_adds_nothing(api):
    headers, name = {"Idempotency-Key": unique("key")}, unique("model")
    first, again = (ok(post_model(api, name=name, headers=headers)) for _ in range(2))
    assert again == first
    assert ok(post_model(api, Stack(seed=1), headers=headers))["id"] != first["id"]


def test_a_profile_is_made_from_graphs_or_uploaded_and_must_suit_its_model(api):
    graphs = random_graphs(30)
    for number, graph in enumerate(graphs):
        graph.y = np.array([number % 3])
    local = make_profile(Stack().frozen(), packed(graphs)).to_bytes()
    model, other = (ok(post_model(api, Stack(classes=classes)))["id"] for classes in (3, 4))

    def post(model, **files):
        return api.post("/profiles", data={"model": model}, files=files)

    assert ok(post(model, reference=("r.npz", npz(graphs))))["model"] == model
    assert ok(post(model, profile=("p", local)))["model"] == model
    assert "3 classes" in post(other, profile=("p", local)).json()["detail"]
    assert post(model, profile=("p", b"junk")).status_code == 422
    assert "profile" in refused(api.delete(f"/models/{model}"), 409, "in_use")


def test_a_prompt_downloads_as_safetensors(api, adapted):
    response = api.get(f"/prompts/{adapted['prompt']}/download")
    assert load(response.content)["tokens"].shape[1] == 6
    assert ok(api.get(f"/prompts/{adapted['prompt']}"))["job"] == adapted["id"]


def test_everything_can_be_deleted_once_nothing_uses_it(api):
    job = adapt(api)
    deployment = deploy(api, job["prompt"])["name"]
    prompt, model = f"/prompts/{job['prompt']}", f"/models/{job['model']}"
    assert deployment in refused(api.delete(prompt), 409, "in_use")
    assert job["prompt"] in refused(api.delete(model), 409, "in_use")
    for path in (f"/jobs/{job['id']}", f"/datasets/{job['dataset']}"):
        assert api.delete(path).status_code == 204
    assert ok(predict(api, deployment=deployment))["prompt"] == job["prompt"]
    assert ok(predict(api, prompt=job["prompt"]))
    assert ok(api.get(f"{prompt}/audit"))["items"][0]["graph"] is None
    for path in (f"/deployments/{deployment}", prompt, model):
        assert api.delete(path).status_code == 204
    refused(predict(api, deployment=deployment), 404, "not_found")
    refused(predict(api, prompt=job["prompt"]), 404, "not_found")


@pytest.mark.parametrize("name", ["%00", "%ED%A0%80", "'%20OR%201=1--", "x" * 5000])
def test_an_odd_id_is_just_not_found(api, name):
    for collection in ("jobs", "models", "deployments"):
        refused(api.get(f"/{collection}/{name}"), 404, "not_found")


def test_a_damaged_file_is_never_served(api, service):
    model = ok(post_model(api, Stack(seed=1234)))
    weights = Stack(seed=1234).head.weight.numpy().tobytes()
    for path in (service.settings.data_dir / "blobs").iterdir():
        if weights in (content := path.read_bytes()):
            path.write_bytes(content.replace(weights, weights[::-1]))
    refused(predict(api, model=model["id"]), 500, "damaged_file")
