import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet
import pytest
from sqlalchemy import func, select

from core.store.tables import Blob, Dataset, Job, Model, Profile
from tests.support.api import (
    CLASS_NAMES,
    STRONG,
    finish,
    npz,
    ok,
    post_model,
    refused,
    submit,
    target_graphs,
    unique,
)
from tests.support.builders import Stack, random_graphs
from tests.support.jobs import ended, job_when, post_job, predict, stepping, uploads

ARCHITECTURE, FILES = uploads(0)


def post(api, files=None, config=None, fields=None):
    files = {name: file for name, file in (FILES | (files or {})).items() if file}
    data = {"config": json.dumps({"architecture": ARCHITECTURE} | (config or {}))} | (fields or {})
    return api.post("/jobs", files=files, data=data)


def counts(service):
    with service.store().database.read() as session:
        tables = (Job, Model, Dataset, Profile, Blob)
        return [session.scalar(select(func.count()).select_from(table)) for table in tables]


def test_a_job_goes_from_its_files_to_a_prompt_that_predicts(api):
    response = post_job(api, epochs=3)
    assert response.status_code == 202
    job = finish(api, response)
    assert response.headers["location"] == f"/jobs/{job['id']}"
    assert (job["progress"]["step"], job["progress"]["steps"]) == (6, 6)
    assert job["report"]["level"] == "blind"
    assert ok(predict(api, prompt=job["prompt"]))["model"] == job["model"]
    assert ok(api.get(f"/prompts/{job['prompt']}/report")) == job["report"]


def test_reference_graphs_become_a_profile_and_are_not_kept(api, service):
    reference = npz(random_graphs(45, seed=7), y=np.arange(45) % 3)
    job = finish(api, post(api, {"reference": ("source.npz", reference)}))
    assert job["report"]["level"] == "reference"
    assert ok(api.get(f"/profiles/{job['profile']}"))["model"] == job["model"]
    some_features = random_graphs(45, seed=7)[5].x.numpy().tobytes()
    files = [path for path in service.settings.data_dir.rglob("*") if path.is_file()]
    assert files
    assert not any(some_features in path.read_bytes() for path in files)

    named = {name: job[name] for name in ("model", "dataset", "profile")}
    assert finish(api, api.post("/jobs", data=named))["report"]["level"] == "reference"


def test_a_profile_serves_only_the_model_that_it_was_made_with(api):
    reference = {"reference": ("source.npz", npz(random_graphs(45), y=np.arange(45) % 3))}
    same, other = (ok(post_model(api, Stack(seed=seed)))["id"] for seed in (0, 1))
    for model, status in (same, 202), (other, 422):
        profile = ok(api.post("/profiles", data={"model": model}, files=reference))["id"]
        assert post(api, fields={"profile": profile}).status_code == status
    job_when(api, ok(api.get("/jobs"))["items"][0]["id"], ended)


def test_the_config_may_be_sent_as_a_file(api):
    config = json.dumps({"architecture": ARCHITECTURE, "seed": 5})
    job = finish(api, api.post("/jobs", files=FILES | {"config": ("config.json", config)}))
    assert job["config"]["seed"] == 5


@pytest.mark.parametrize(
    ("files", "config", "fields", "words"),
    [
        ({"graphs": None}, {}, {}, "target graphs"),
        ({"graphs": ("g.npz", b"junk")}, {}, {}, "graphs: "),
        ({"graphs": ("g.npz", npz(random_graphs(5, features=4)))}, {}, {}, "4 features"),
        ({"checkpoint": ("m.pt", b"junk")}, {}, {}, "checkpoint"),
        ({"reference": ("r.npz", npz(random_graphs(9)))}, {}, {}, "reference: "),
        ({"refrence": ("r.npz", b"")}, {}, {}, "refrence"),
        ({}, {}, {"model": "other"}, "not both"),
        ({}, {}, {"config": "{"}, "JSON"),
        ({}, {}, {"config": "[" * 100_000}, "JSON"),
        ({"graphs": None}, {}, {"graphs": "target.npz"}, "must be a file"),
        ({}, {}, {"method": "ugprompt"}, "`method` goes in"),
        ({}, {"sede": 1}, {}, "sede"),
        ({}, {"epochs": 1}, {}, "under hyperparameters"),
        ({}, {"method": "magic"}, {}, "magic"),
        ({}, {"method": "gpf"}, {}, "labels"),
        ({}, {"class_prior": [1, 1]}, {}, "3 classes"),
        ({}, {"class_prior": [1, 1, float("nan")]}, {}, "class_prior"),
        ({}, {"method": "ugprompt", "hyperparameters": {"epoch": 1}}, {}, "epochs"),
        ({}, {"method": "ugprompt", "hyperparameters": {"tokens": 10**9}}, {}, "tokens"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_behind(api, service, files, config, fields, words):
    before = counts(service)
    response = post(api, files, config, fields)
    assert response.status_code == 422
    assert words in response.json()["detail"]
    assert counts(service) == before
    # PyG keeps the source that it generates for a layer among the temporary files.
    assert all("torch_geometric" in path.name for path in service.store().scratch.iterdir())


def test_a_checkpoint_without_an_architecture_is_answered_with_what_the_weights_show(api):
    response = api.post("/jobs", files=FILES)
    assert response.status_code == 422
    assert response.json()["architecture"]["conv"] == "gcn"


def test_submissions_under_one_idempotency_key_make_one_job(api, service):
    headers, jobs_before = {"Idempotency-Key": unique("key")}, counts(service)[0]
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(lambda _: post_job(api, headers=headers), range(4)))
    assert len({finish(api, response)["id"] for response in responses}) == 1
    assert counts(service)[0] == jobs_before + 1
    refused(post_job(api, seed=1, headers=headers), 422, "idempotency_key_reused")


def test_a_running_job_holds_its_inputs_until_it_is_cancelled(api):
    job = job_when(api, ok(post_job(api, epochs=10_000))["id"], stepping)
    paths = [f"/jobs/{job['id']}", f"/models/{job['model']}", f"/datasets/{job['dataset']}"]
    for path in paths:
        assert job["id"] in refused(api.delete(path), 409, "in_use")
    assert ok(api.post(f"/jobs/{job['id']}/cancel"))["status"] == "cancelled"
    assert job_when(api, job["id"], ended)["prompt"] is None
    for path in paths:
        assert api.delete(path).status_code == 204
        refused(api.get(path), 404, "not_found")


def test_cancelling_a_finished_job_changes_nothing(api, adapted):
    assert ok(api.post(f"/jobs/{adapted['id']}/cancel")) == adapted


def test_events_follow_a_job_to_its_end(api):
    job, events = ok(post_job(api, epochs=10_000)), []
    with api.stream("GET", f"/jobs/{job['id']}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        for line in stream.iter_lines():
            if line.startswith("data:"):
                events.append(json.loads(line.removeprefix("data:")))
                if len({event["progress"]["step"] for event in events} - {0}) == 2:
                    api.post(f"/jobs/{job['id']}/cancel")
    assert events[-2]["progress"]["losses"]
    assert events[-1]["status"] == "cancelled"
    refused(api.get("/jobs/none/events"), 404, "not_found")


def test_a_scoring_job_writes_what_predict_answers(api, adapted):
    target = {"prompt": adapted["prompt"], "dataset": adapted["dataset"]}
    expected = ok(api.post("/predict", json=target))
    for suffix in ("csv", "parquet"):
        job = finish(api, api.post("/jobs/scoring", json=target | {"format": suffix}))
        content = api.get(f"/jobs/{job['id']}/result").content
        if suffix == "csv":
            rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))
        else:
            rows = pyarrow.parquet.read_table(io.BytesIO(content)).to_pylist()
        assert [row["id"] for row in rows] == expected["ids"]
        scores = [list(row.values())[-len(CLASS_NAMES) :] for row in rows]
        np.testing.assert_allclose(np.array(scores, float), expected["scores"], atol=1e-5)
    refused(api.get(f"/jobs/{adapted['id']}/result"), 409, "no_result")


def test_a_scoring_job_gives_a_bare_model_its_hops(api, adapted):
    content = npz(target_graphs()[5:6], nodes=[1, 0])
    dataset = ok(api.post("/datasets", files={"graphs": ("g.npz", content)}))["id"]
    request = {"model": adapted["model"], "dataset": dataset, "hops": 1}
    job = finish(api, api.post("/jobs/scoring", json=request | {"format": "parquet"}))
    table = pyarrow.parquet.read_table(io.BytesIO(api.get(f"/jobs/{job['id']}/result").content))
    assert table["id"].to_pylist() == [1, 0]
    expected = np.array(ok(api.post("/predict", json=request))["scores"])
    np.testing.assert_allclose(table["score_ant"], expected[:, 0], atol=1e-5)


def test_a_scoring_job_is_checked_at_submission(api, adapted):
    narrow = ok(api.post("/datasets", files={"graphs": ("g.npz", npz(random_graphs(3, 2)))}))
    request = {"prompt": adapted["prompt"], "dataset": narrow["id"]}
    refused(api.post("/jobs/scoring", json=request), 422, "wrong_feature_width")


def test_a_pretrained_encoder_takes_a_few_shot_prompt_with_classes_of_its_own(api):
    content = npz(target_graphs(), y=["cold", "hot"] * 32)
    dataset = ok(api.post("/datasets", files={"graphs": ("g.npz", content)}))["id"]
    config = {"method": "pretrain", "hyperparameters": {"epochs": 1}}
    encoder = finish(
        api, api.post("/jobs", data={"dataset": dataset, "config": json.dumps(config)})
    )
    assert "no head" in refused(predict(api, model=encoder["model"]), 422, "invalid_input")
    config = {"method": "graphprompt", "hyperparameters": {"epochs": STRONG["epochs"]}}
    job = finish(api, submit(api, encoder["model"], dataset, config))
    assert ok(predict(api, prompt=job["prompt"]))["class_names"] == ["cold", "hot"]
    refused(api.get(f"/prompts/{job['prompt']}/audit"), 409, "not_auditable")


def test_methods_are_listed_with_their_needs_and_settings(api):
    methods = {method["name"]: method for method in ok(api.get("/methods"))["items"]}
    assert "epochs" in methods["ugprompt"]["settings"]["properties"]
    assert methods["gpf"]["labels"] == "required"
    assert not methods["pretrain"]["needs_model"]
