import csv
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch_geometric.data import Batch

from tests.support.builders import Stack, random_graph
from ugprompt import Client, InputError, JobError, LocalPrompt, ServiceError, collection, npz

QUICK = {"method": "ugprompt", "hyperparameters": {"epochs": 1}}


def own_scores(module, graphs):
    batch = graphs if isinstance(graphs, Batch) else Batch.from_data_list(graphs)
    return module(batch.x, batch.edge_index, batch.batch).softmax(1).numpy()


def test_the_client_imports_neither_torch_nor_the_server():
    code = "import sys, ugprompt, ugprompt.views; ugprompt.Client(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "ugprompt.client" in loaded
    assert not {"torch", "core", "app", "worker"} & set(loaded)


def test_a_live_module_scores_as_it_does_locally(client, module, model, source):
    prediction = client.predict(source, model=model.id)
    assert model.verified
    np.testing.assert_allclose(prediction.scores, own_scores(module, source), atol=1e-5)
    assert (prediction.model, prediction.prompt) == (model.id, None)


def test_a_job_repairs_a_shift_and_says_so(client, job, shifted):
    truth = [int(graph.y) for graph in shifted]
    prediction = client.predict(shifted, prompt=job, include_base=True)
    assert np.mean(prediction.labels == truth) > 0.95
    assert np.mean(prediction.base_scores.argmax(1) == truth) < 0.8
    assert job.report.verdict == "adapted"
    assert client.report(job.prompt) == job.report


def test_a_local_profile_serves_like_uploaded_graphs(client, module, model, job, source, shifted):
    profile = client.add_profile(model, source, module=module)
    local = client.adapt(model, shifted, profile=profile)
    assert local.report.level == "reference"
    scores = [client.predict(shifted, prompt=each).scores for each in (local, job)]
    np.testing.assert_allclose(*scores, atol=1e-3)


def test_a_checkpoint_and_a_stored_dataset_make_a_job(client, module, source, tmp_path):
    torch.save(module.state_dict(), checkpoint := tmp_path / "weights.pt")
    dataset = client.add_dataset(source)
    prior = np.ones(3) / 3
    job = client.adapt(checkpoint, dataset, architecture=module.architecture, class_prior=prior)
    assert (job.dataset, job.report.level) == (dataset.id, "prior")


def test_a_folder_of_tables_is_scored_with_its_ids_and_not_kept(client, model, tmp_path, name):
    rows = [f"{name},n{node},1,2,3,4,5,{node}" for node in range(2)]
    (tmp_path / "nodes.csv").write_text("\n".join(["graph,id,a,b,c,d,e,f", *rows]))
    (tmp_path / "edges.csv").write_text(f"graph,source,target\n{name},n0,n1\n{name},n1,n0\n")
    before = client.datasets.list(1)
    assert client.predict(tmp_path, model=model).ids == [name]
    assert client.datasets.list(1) == before


def test_a_graph_is_scored_on_chosen_nodes(client):
    module, graph = Stack(pool="none"), random_graph(30, 90)
    model = client.add_model(module, [graph])
    nodes = np.array([7, 2])
    for source in (graph, client.add_dataset(graph)):
        scores = client.predict(source, model=model, nodes=nodes).scores
        np.testing.assert_allclose(scores, own_scores(module, [graph])[nodes], atol=1e-5)


def test_read_options_for_a_stored_dataset_are_refused(client, model, source):
    dataset = client.add_dataset(source[:2])
    with pytest.raises(InputError, match="read already"):
        client.predict(dataset, model=model, read={"add_reverse_edges": True})


def test_batch_scoring_writes_what_predict_answers(client, job, shifted, tmp_path):
    with client.score(shifted, tmp_path / "scores.csv", prompt=job).open() as file:
        written = [row[-3:] for row in csv.reader(file)][1:]
    expected = client.predict(shifted, prompt=job).scores
    np.testing.assert_allclose(np.array(written, float), expected, atol=1e-5)


@pytest.mark.parametrize("file", ["scores.xlsx", "missing/scores.csv"])
def test_a_bad_output_file_is_refused_before_any_work(file, tmp_path):
    with pytest.raises(InputError, match=r"\.csv or \.parquet"):
        Client().score([], tmp_path / file, model="any")


def test_an_audit_finds_the_gain(client, job, shifted):
    sample = client.audit(job, size=40)
    labels = {each.id: shifted[each.item].y[0] for each in sample.items}
    gain = client.estimate_gain(job, labels)
    assert (gain.labelled, gain.verdict) == (40, "better")


def test_a_deployment_is_promoted_and_rolled_back(client, model, job, shifted, name):
    other = client.adapt(model, shifted[:30], **QUICK)
    deployment = client.promote(name, job)
    client.promote(deployment, other.prompt)
    assert client.predict(shifted[0], deployment=name).prompt == other.prompt
    assert client.rollback(name).prompt == job.prompt
    served = [release.prompt for release in client.history(name)]
    assert served == [job.prompt, other.prompt, job.prompt]
    assert client.drift(name).prompt == job.prompt
    with pytest.raises(ServiceError) as refusal:
        client.prompts.delete(job.prompt)
    assert refusal.value.status == 409


def test_a_list_runs_over_pages(client, source, monkeypatch):
    made = [client.add_dataset(graph).id for graph in source[:5]]
    monkeypatch.setattr(collection, "PAGE_SIZE", 2)
    assert [dataset.id for dataset in client.datasets.list(5)] == made[::-1]


def test_a_refusal_carries_the_servers_message(client, model):
    with pytest.raises(ServiceError, match=r"4 .*6|6 .*4") as refusal:
        client.predict(random_graph(3, 2, features=4), model=model)
    assert refusal.value.status == 422


def test_a_bare_state_dict_is_refused_with_what_its_weights_show(client, module, tmp_path):
    torch.save(module.state_dict(), checkpoint := tmp_path / "weights.pt")
    with pytest.raises(ServiceError, match='"architecture": ') as refusal:
        client.add_checkpoint(checkpoint)
    assert refusal.value.details["architecture"]["norm"] == "none"


def test_a_name_cannot_reach_another_route(client, job):
    with pytest.raises(InputError):
        client.models.get(f"../jobs/{job.id}")
    with pytest.raises(ServiceError, match="no model"):
        client.models.get(f"{job.model}?")


def test_a_module_and_a_file_in_each_others_place_are_told_apart(client, module, source):
    with pytest.raises(InputError, match="add_model"):
        client.adapt(module, source)
    with pytest.raises(InputError, match="add_checkpoint"):
        client.add_model("weights.pt", source)


def test_a_progress_bar_is_drawn_only_where_it_is_seen(client, job, capsys, monkeypatch):
    client.wait(job)
    assert not capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    client.wait(job)
    assert "step/s" in capsys.readouterr().err


def test_waiting_for_a_cancelled_job_raises(client, model, source):
    job = client.submit(model, source, method="ugprompt", hyperparameters={"epochs": 5000})
    with pytest.raises(InputError, match="has no prompt"):
        client.report(job)
    client.cancel(job)
    with pytest.raises(JobError, match="was cancelled") as error:
        client.wait(job)
    assert error.value.job.status == "cancelled"


def test_large_and_small_answers_hold_the_same(client, job, shifted):
    small, large = (client.predict(shifted * n, prompt=job, include_base=True) for n in (1, 4))
    for name in ("scores", "base_scores", "labels"):
        part, whole = getattr(small, name), getattr(large, name)
        np.testing.assert_allclose(whole[: len(part)], part, atol=1e-5, strict=True)
    assert (large.model, large.prompt) == (small.model, small.prompt)


@pytest.mark.parametrize("config", [{}, QUICK], ids=["auto", "ugprompt"])
def test_a_downloaded_prompt_scores_as_the_service_does(
    client, module, model, source, shifted, tmp_path, config
):
    job = client.adapt(model, shifted, reference=source, **config)
    prompt = LocalPrompt(client.download_prompt(job, tmp_path / "prompt.safetensors"))
    batch = Batch.from_data_list(shifted)
    served = client.predict(npz.pack(batch), prompt=job).scores
    np.testing.assert_allclose(own_scores(module, prompt(batch)), served, atol=1e-4)
    assert not torch.equal(prompt(batch).x, batch.x)
    with pytest.raises(InputError, match="takes 6 features"):
        prompt(torch.ones(4, 1))


def test_another_file_is_not_taken_for_a_prompt(module, tmp_path):
    save_file(module.state_dict(), weights := tmp_path / "weights.safetensors")
    with pytest.raises(InputError, match="not a prompt"):
        LocalPrompt(weights)
