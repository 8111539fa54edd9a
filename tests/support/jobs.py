"""One small job, for tests and benchmarks of the machinery around it."""

import json
from functools import cache

from safetensors.torch import save

from core.graphs import write_npz
from core.models import Architecture, from_state_dict
from core.store import queue
from core.store.tables import Dataset, Job, new_id
from tests.support.builders import Stack, random_graphs
from tests.support.processes import wait_until
from ugprompt.npz import pack, to_bytes
from worker import artifacts

ENDLESS = {"epochs": 10_000, "batch_size": 1}
GRAPH = {"x": [[1, 0, 0, 2, 0, 0], [0, 1, 3, 0, 0, 1]], "edge_index": [[0, 1], [1, 0]]}


@cache
def uploads(seed):
    """The architecture, and the files of a job whose graphs differ by seed."""
    model = Stack()
    return model.architecture, {
        "checkpoint": ("model.safetensors", save(model.state_dict())),
        "graphs": ("graphs.npz", to_bytes(pack(random_graphs(64, seed=seed)))),
    }


def post_job(client, epochs=2, seed=0, headers=None, **config):
    architecture, files = uploads(seed % 16)
    training = {"method": "ugprompt", "seed": seed, "hyperparameters": {"epochs": epochs}}
    data = {"config": json.dumps({"architecture": architecture} | training | config)}
    return client.post("/jobs", files=files, data=data, headers=headers)


def queue_job(store, graphs, columns=None, pool="mean", **hyperparameters):
    """Straight into the store, past the API's checks."""
    stack = Stack(pool=pool)
    file = from_state_dict(stack.state_dict(), Architecture(**stack.architecture))
    model = artifacts.model_row(store, "default", file)
    with artifacts.scratch_file(store) as path:
        write_npz(graphs, path)
        dataset = Dataset(id=new_id("dataset"), project_id="default", blob=store.blobs.put(path))
    config = {"method": "ugprompt", "hyperparameters": hyperparameters}
    columns = {"kind": "adapt", "config": config} | (columns or {})
    job = Job(project_id="default", model_id=model.id, dataset_id=dataset.id, **columns)
    return queue.submit(store, job, [model, dataset])


def job_when(client, job_id, condition, interval=0.05):
    def check():
        job = client.get(f"/jobs/{job_id}").raise_for_status().json()
        return condition(job) and job

    return wait_until(check, interval=interval)


def ended(job):
    return job["status"] not in ("queued", "running")


def stepping(job):
    return job["progress"]["step"] > 0


def run_job(client, **options):
    job = post_job(client, **options).raise_for_status().json()
    return job_when(client, job["id"], ended)


def predict(client, **target):
    return client.post("/predict", json={"graphs": [GRAPH], **target})
