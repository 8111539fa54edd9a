"""A service with its default settings and a key, prompts to ask it for, and load from wrk."""

import json
import os
import re
import secrets
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from safetensors.torch import save

from benchmarks.serving.model import (
    ARCHITECTURE,
    FEATURES,
    TOKENS,
    Classifier,
    make_graphs,
    make_tokens,
)
from core.prompts import TokenPrompt, save_adapter
from core.store.settings import Settings
from core.store.tables import DEFAULT_PROJECT, Prompt, new_id
from tests.support.servers import Service
from ugprompt.npz import pack, to_bytes
from ugprompt.prompts import FeatureMap

KEY = secrets.token_hex(16)
HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}
# The tests' servers depart from the product in these two.
DEFAULTS = {
    "trainer_niceness": Settings.model_fields["trainer_niceness"].default,
    "variables": {"OMP_NUM_THREADS": str(os.cpu_count())},
}
WRK_SCRIPT = """
local requests = {}
function init()
  math.randomseed(os.time())  -- or every run would draw the same requests
  for body in io.lines(%s) do
    requests[#requests + 1] = wrk.format("POST", nil, nil, body)
  end
end
function request() return requests[math.random(#requests)] end
"""


@contextmanager
def running(**settings: Any) -> Iterator[Service]:
    with (
        TemporaryDirectory() as folder,
        Service(Path(folder), os.cpu_count(), api_key=KEY, **DEFAULTS, **settings) as service,
    ):
        yield service


def job_form(graphs: int, epochs: int) -> dict[str, Any]:
    """The arguments of POST /jobs."""
    training = {"method": "ugprompt", "hyperparameters": {"epochs": epochs}}
    files = {
        "checkpoint": ("model.safetensors", save(Classifier().state_dict())),
        "graphs": ("graphs.npz", to_bytes(pack(make_graphs(graphs)))),
    }
    return {
        "files": files,
        "data": {"config": json.dumps({"architecture": ARCHITECTURE} | training)},
    }


def add_prompts(service: Service, count: int, kind: str = "tokens") -> list[str]:
    """Different prompts of one model, put straight in the store. The first is the peers'."""
    files = {"checkpoint": ("model.safetensors", save(Classifier().state_dict()))}
    config = {"config": json.dumps({"architecture": ARCHITECTURE})}
    with service.client() as client:
        model = client.post("/models", files=files, data=config).raise_for_status().json()["id"]
    store, contents = service.store(), []
    tokens, line = TokenPrompt(FEATURES, TOKENS), FeatureMap(FEATURES)
    for seed in range(count):
        tokens.tokens.data = make_tokens(seed)
        line.gain, line.offset = (row.clone() for row in make_tokens(seed)[:2])
        save_adapter(tokens if kind == tokens.kind else line, path := store.scratch / "prompt")
        contents.append(path.read_bytes())
    common = {"project_id": DEFAULT_PROJECT, "model_id": model, "job_id": "none", "report": {}}
    rows = [Prompt(id=new_id("prompt"), blob=b, **common) for b in store.blobs.put_all(contents)]
    with store.database.write() as session:
        session.add_all(rows)
    return [row.id for row in rows]


def request_bodies(prompts: Sequence[str]) -> list[str]:
    """The same graph under each prompt."""
    (data,) = make_graphs(1)
    x = data.x.double().round(decimals=4).tolist()
    graph = {"x": x, "edge_index": data.edge_index.tolist()}
    return [json.dumps({"prompt": prompt, "graphs": [graph]}) for prompt in prompts]


def predict(url: str, body: str) -> httpx.Response:
    return httpx.post(f"{url}/predict", content=body, headers=HEADERS, trust_env=False, timeout=60)


def requests_per_second(url: str, bodies: Sequence[str], connections: int, seconds: int) -> float:
    """Each request is one of `bodies`, at random."""
    with TemporaryDirectory() as folder:
        lines, script = Path(folder, "bodies"), Path(folder, "post.lua")
        lines.write_text("\n".join(bodies))
        script.write_text(WRK_SCRIPT % json.dumps(str(lines)))
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", "-s", script]
        command += [f"-H{name}: {value}" for name, value in HEADERS.items()]
        output = subprocess.check_output([*command, f"{url}/predict"], text=True)
    if "Non-2xx" in output or "Socket errors" in output:
        raise SystemExit(f"{url} failed requests under load:\n{output}")
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", output)[0])
