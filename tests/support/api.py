"""Uploads and expectations for the tests of the HTTP routes."""

import json
import secrets

import numpy as np
from safetensors.torch import save
from torch_geometric.data import Batch

from app.keys import create_key
from tests.support.builders import Stack, random_graphs
from tests.support.jobs import ended, job_when
from ugprompt.npz import pack, to_bytes

NPZ = "application/x-npz"
CLASS_NAMES = ["ant", "bee", "cow"]
# Large steps towards even class shares, so that the prompt changes predictions.
STRONG = {"epochs": 10, "learning_rate": 0.3, "diversity_weight": 10}


def unique(word):
    return f"{word}-{secrets.token_hex(4)}"


def npz(graphs, **arrays):
    return to_bytes(pack(graphs) | {name: np.array(value) for name, value in arrays.items()})


def as_json(graphs):
    return [{"x": graph.x.tolist(), "edge_index": graph.edge_index.tolist()} for graph in graphs]


def plain_scores(model, graphs):
    batch = Batch.from_data_list(graphs)
    return model(batch.x, batch.edge_index, batch.batch).softmax(1).numpy()


def ok(response):
    assert response.is_success, response.text
    return response.json()


def refused(response, status, code):
    """The problem's detail."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert (problem["status"], problem["code"]) == (status, code)
    return problem["detail"]


def post_model(client, model=None, name=None, headers=None, **config):
    model = model or Stack()
    data = {"config": json.dumps({"architecture": model.architecture} | config)}
    files = {"checkpoint": ("model.safetensors", save(model.state_dict()))}
    data |= {"name": name} if name else {}
    return client.post("/models", files=files, data=data, headers=headers)


def post_dataset(client, content, headers=None):
    return client.post("/datasets", files={"graphs": ("graphs.npz", content)}, headers=headers)


def submit(client, model, dataset, config):
    data = {"model": model, "dataset": dataset, "config": json.dumps(config)}
    return client.post("/jobs", data=data)


def finish(client, response):
    job = job_when(client, ok(response)["id"], ended)
    assert job["status"] == "succeeded", job["error"]
    return job


def target_graphs():
    return random_graphs(64)


def adapt(client, seed=0):
    """A finished job on a model with class names and `target_graphs` with ids."""
    model = ok(post_model(client, preprocessing={"class_names": CLASS_NAMES}))
    ids = [f"g{number}" for number in range(64)]
    dataset = ok(post_dataset(client, npz(target_graphs(), graph_ids=ids)))
    config = {"method": "ugprompt", "seed": seed, "hyperparameters": STRONG}
    return finish(client, submit(client, model["id"], dataset["id"], config))


def deploy(client, prompt, name=None):
    return ok(client.put(f"/deployments/{name or unique('screen')}", json={"prompt": prompt}))


def keyed_client(service, project, predict_only=False):
    """A client with a new key, which is `.key`."""
    client = service.client()
    client.key, secret = create_key(service.store(), project, None, predict_only)
    client.headers["Authorization"] = f"Bearer {secret}"
    return client
