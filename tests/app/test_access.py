import re
from http.client import HTTPConnection

import httpx
import numpy as np
import pytest

from app.keys import revoke_key
from tests.support.api import adapt, deploy, keyed_client, npz, ok, refused, unique
from tests.support.builders import random_graphs
from tests.support.jobs import GRAPH, post_job, predict
from tests.support.processes import wait_until

PUBLIC = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"}
REFERENCE = {"reference": ("r.npz", npz(random_graphs(30), y=np.arange(30) % 3))}


@pytest.fixture(scope="module")
def ids(owner, owned):
    """One of everything in the default project, by the first part of its path."""
    profile = ok(owner.post("/profiles", data={"model": owned["model"]}, files=REFERENCE))["id"]
    name = deploy(owner, owned["prompt"])["name"]
    ids = {f"{kind}s": owned[kind] for kind in ("model", "dataset", "prompt")}
    return ids | {"jobs": owned["id"], "profiles": profile, "deployments": name, "v2": name}


@pytest.fixture(scope="module")
def routes(owner, ids):
    """Every documented route as (method, template, path), so that a new one is tested too."""
    return [
        (method, template, re.sub(r"{\w+}", ids.get(template.split("/")[1], ""), template))
        for template, methods in ok(owner.get("/openapi.json"))["paths"].items()
        for method in methods
    ]


@pytest.fixture(scope="module")
def stranger(keyed_service):
    with keyed_client(keyed_service, unique("project")) as client:
        yield client


@pytest.mark.parametrize("header", [None, "Bearer wrong", "Bearer", "Basic the-key", "the-key"])
def test_every_route_but_the_health_checks_needs_a_key(keyed_service, routes, header):
    headers = {"Authorization": header} if header else {}
    with httpx.Client(base_url=keyed_service.url, headers=headers, trust_env=False) as client:
        for method, _, path in routes:
            if path in PUBLIC:
                assert client.request(method, path).status_code == 200
            else:
                refused(client.request(method, path), 401, "unauthorized")


def test_no_route_finds_what_is_another_projects(stranger, routes, ids):
    x = {"name": "x", "shape": [1, 6], "datatype": "FP32", "data": [0] * 6}
    edges = {"name": "edge_index", "shape": [2, 0], "datatype": "INT64", "data": []}
    bodies = {
        "/deployments/{name}": {"prompt": ids["prompts"]},
        "/prompts/{id}/audit": {"labels": {}},
        "/v2/models/{name}/infer": {"inputs": [x, edges]},
    }
    for method, template, path in routes:
        if "{" in template:
            refused(stranger.request(method, path, json=bodies.get(template)), 404, "not_found")
        elif method == "get":
            text = stranger.get(path).raise_for_status().text
            assert not any(value in text for value in ids.values())


def test_no_request_can_use_what_is_another_projects(owner, keyed_service, ids):
    with keyed_client(keyed_service, unique("project")) as client:
        job = adapt(client)
        own = {"model": job["model"], "dataset": job["dataset"]}
        for kind in ("model", "dataset", "profile"):
            refused(client.post("/jobs", data=own | {kind: ids[f"{kind}s"]}), 404, "not_found")
        response = client.post("/profiles", data={"model": ids["models"]}, files=REFERENCE)
        refused(response, 404, "not_found")
        for kind in ("model", "prompt", "deployment", "dataset"):
            theirs = {"model": ids["models"]} if kind == "dataset" else {kind: ids[f"{kind}s"]}
            ok(owner.post("/predict", json=theirs | {"dataset": ids["datasets"]}))  # now cached
            request = (own if kind == "dataset" else {"dataset": job["dataset"]}) | {
                kind: ids[f"{kind}s"]
            }
            for path in ("/predict", "/jobs/scoring"):
                refused(client.post(path, json=request), 404, "not_found")


def test_projects_do_not_share_names_or_idempotency_keys(owner, keyed_service, ids):
    headers = {"Idempotency-Key": unique("key")}
    with keyed_client(keyed_service, unique("project")) as client:
        assert len({ok(post_job(each, headers=headers))["id"] for each in (owner, client)}) == 2
        deploy(client, adapt(client)["prompt"], ids["deployments"])
    assert ok(predict(owner, deployment=ids["deployments"]))["prompt"] == ids["prompts"]


def test_a_predict_only_key_does_nothing_else(keyed_service, routes, ids):
    with keyed_client(keyed_service, "default", predict_only=True) as client:
        assert ok(predict(client, prompt=ids["prompts"]))
        assert ok(client.get(f"/v2/models/{ids['v2']}"))
        for method, _, path in routes:
            if path not in PUBLIC and not path.startswith(("/predict", "/v2")):
                refused(client.request(method, path), 403, "forbidden")


def test_a_revoked_key_stops_working_in_every_process(keyed_service, ids):
    with keyed_client(keyed_service, "default") as client:
        client.headers["Connection"] = "close"  # so that each request may reach another process

        def statuses():
            return {predict(client, prompt=ids["prompts"]).status_code for _ in range(20)}

        assert statuses() == {200}
        assert revoke_key(keyed_service.store(), client.key.id)
        wait_until(lambda: statuses() == {401}, seconds=30)


@pytest.mark.parametrize("path", ["/jobs", "/predict", "/v2/models/m/infer"])
def test_a_request_without_a_key_is_refused_before_its_body_is_sent(keyed_service, path):
    connection = HTTPConnection(keyed_service.url.removeprefix("http://"), timeout=60)
    headers = {"Content-Length": "5000", "Content-Type": "multipart/form-data; boundary=b"}
    connection.request("POST", path, headers=headers)
    assert connection.getresponse().status == 401
    connection.close()


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "rebound.example"}, "foreign_host"),
        ({"Host": "127.0.0.1.rebound.example"}, "foreign_host"),
        ({"Origin": "https://site.example"}, "foreign_origin"),
        ({"Origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"Origin": "null"}, "foreign_origin"),
        ({"Origin": "https://site.example", "Authorization": "Bearer any"}, "foreign_origin"),
    ],
)
def test_a_keyless_service_answers_no_other_site(embedded_service, headers, code):
    with embedded_service.client() as client:
        for path in ("/jobs", "/healthz"):
            refused(client.get(path, headers=headers), 403, code)
        refused(client.post("/predict", json={"graphs": [GRAPH]}, headers=headers), 403, code)
        assert ok(client.get("/jobs", headers={"Origin": embedded_service.url}))


def test_a_keyed_service_answers_under_any_name(owner):
    assert ok(owner.get("/jobs", headers={"Host": "ugprompt.example"}))
