"""Makes the data folder of a new format: python -m tests.formats.snapshot NUMBER

Once a format is released, its archive never changes.
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch_geometric.data import Data

from app.keys import hash_of
from core.store.tables import Key
from tests.support.builders import random_graphs
from tests.support.jobs import ended, job_when, predict, run_job
from tests.support.servers import Service
from ugprompt.npz import pack, to_bytes

KEY = "the-key-of-a-test-folder"
METHODS = ("auto", "ugprompt", "gpf_plus", "all_in_one", "graphprompt", "gppt", "head_tuning")


def npz(gain):
    graphs = random_graphs(90, seed=1)
    labeled = [
        Data(x=g.x * gain + gain - 1, edge_index=g.edge_index, y=torch.tensor([n % 3]))
        for n, g in enumerate(graphs)
    ]
    return "graphs.npz", to_bytes(pack(labeled))


def fill(client):
    """One of everything that is stored. Returns what the test needs to ask for it again."""

    def post(path, **body):
        return client.post(path, **body).raise_for_status().json()

    def succeeded(job):
        job = job_when(client, job["id"], ended)
        assert job["status"] == "succeeded", job
        return job

    model = run_job(client)["model"]
    dataset = post("/datasets", files={"graphs": npz(gain=3)})["id"]
    profile = post("/profiles", data={"model": model}, files={"reference": npz(gain=1)})["id"]
    inputs, scores = {"model": model, "dataset": dataset, "profile": profile}, {}
    for method in reversed(METHODS):
        config = {"method": method, "hyperparameters": {} if method == "auto" else {"epochs": 2}}
        parts = inputs | {"config": json.dumps(config)}
        job = succeeded(post("/jobs", files={name: (None, text) for name, text in parts.items()}))
        scores[job["prompt"]] = predict(client, prompt=job["prompt"]).json()["scores"]
    prompt = job["prompt"]
    sample = client.get(f"/prompts/{prompt}/audit").json()["items"]
    gain = post(f"/prompts/{prompt}/audit", json={"labels": {item["id"]: 0 for item in sample}})
    client.put("/deployments/live", json={"prompt": prompt}).raise_for_status()
    predict(client, deployment="live").raise_for_status()
    table = {"prompt": prompt, "dataset": dataset, "format": "csv"}
    scoring = succeeded(post("/jobs/scoring", json=table))["id"]
    return {"inputs": inputs, "scores": scores, "prompt": prompt, "gain": gain, "scoring": scoring}


def main(number):
    with TemporaryDirectory() as folder:
        with Service(Path(folder)) as service, service.client() as client:
            known = fill(client)
        database, data = service.store().database, service.settings.data_dir
        with database.write() as session:
            session.add(Key(project_id="default", secret_hash=hash_of(KEY.encode())))
        database.engine.dispose()  # which folds the write-ahead log into the file
        shutil.rmtree(data / "tmp")
        (data / "known.json").write_text(json.dumps(known))
        shutil.make_archive(Path(__file__).with_name(f"format{number}"), "zip", data)


if __name__ == "__main__":
    main(int(sys.argv[1]))
