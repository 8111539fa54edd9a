import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.support.processes import HOST, free_port
from ugprompt import connection, npz
from ugprompt.cli import main

COMMAND = Path(sys.executable).with_name("ugprompt")


@pytest.fixture
def ugprompt(embedded_service, module, source, shifted, tmp_path, monkeypatch, capsys):
    """Runs the command in a folder with a model's files, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UGPROMPT_URL", embedded_service.url)
    torch.save(module.state_dict(), "weights.pt")
    Path("config.json").write_text(json.dumps({"architecture": module.architecture}))
    Path("source.npz").write_bytes(npz.to_bytes(npz.pack(source)))
    Path("shifted.npz").write_bytes(npz.to_bytes(npz.pack(shifted)))

    def run(line, code=0):
        monkeypatch.setattr(sys, "argv", ["ugprompt", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == code, printed
        if code:
            return printed.err
        return json.loads(printed.out) if "--json" in line else printed.out

    return run


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", COMMAND, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not {"torch", "numpy", "httpx"} & loaded


def test_the_shell_completes_commands():
    typed = {"_UGPROMPT_COMPLETE": "complete_bash", "COMP_WORDS": "ugprompt ro", "COMP_CWORD": "1"}
    assert subprocess.check_output([COMMAND], env=os.environ | typed).split() == [b"rollback"]


def test_a_checkpoint_becomes_a_deployment(ugprompt, shifted, name):
    job = ugprompt(
        "adapt weights.pt shifted.npz --config config.json --reference source.npz --json"
    )
    assert job["report"]["reason"] in ugprompt(f"report {job['id']}")
    assert job["prompt"] in ugprompt(f"promote {name} {job['prompt']}")
    assert len(ugprompt(f"predict shifted.npz --deployment {name} --json")["scores"]) == 240
    assert ugprompt(f"predict shifted.npz --prompt {job['id']} --json")["prompt"] == job["prompt"]
    assert "first 20 of 240" in ugprompt(f"predict shifted.npz --deployment {name}")
    ugprompt(f"predict shifted.npz --deployment {name} --output scores.csv")
    assert len(Path("scores.csv").read_text().splitlines()) == 241
    assert job["prompt"] in ugprompt(f"deployments history {name}")
    assert "No drift seen" in ugprompt(f"deployments drift {name}")


def test_an_audit_takes_a_file_of_labels(ugprompt, job, shifted):
    items = ugprompt(f"audit {job.prompt} --json")["items"]
    assert "true label" in ugprompt(f"audit {job.prompt}")
    rows = [f"{each['id']},{int(shifted[each['item']].y)}" for each in items]
    Path("labels.csv").write_text("\n".join(["id,label", *rows]))
    assert ugprompt(f"audit {job.prompt} --labels labels.csv").startswith("Better")
    assert "columns id" in ugprompt(f"audit {job.prompt} --labels source.npz", code=3)


def test_what_is_stored_is_listed_shown_and_deleted(ugprompt, name):
    model = ugprompt(f"models add weights.pt --config config.json --name {name} --json")
    profile = ugprompt(f"profiles add {name} source.npz --set name={name} --json")
    assert profile["name"] == name
    assert model["id"] in ugprompt("models")
    assert model["id"] in ugprompt(f"profiles show {profile['id']}")
    ugprompt(f"profiles delete {profile['id']}")
    ugprompt(f"models delete {name}")
    assert name in ugprompt(f"models show {name}", code=3)


def test_exit_codes_tell_what_went_wrong(ugprompt, model, monkeypatch):
    slow = "--method ugprompt --set hyperparameters.epochs=5000"
    job = ugprompt(f"adapt {model.id} source.npz {slow} --no-wait --json")
    assert job["config"]["hyperparameters"] == {"epochs": 5000}
    ugprompt(f"jobs cancel {job['id']}")
    assert "was cancelled" in ugprompt(f"jobs wait {job['id']}", code=1)
    assert job["id"] in ugprompt("jobs --status cancelled")
    ugprompt("predict source.npz", code=2)
    ugprompt(f"adapt {model.id} source.npz --set seed", code=2)
    assert "no method 'best'" in ugprompt(f"adapt {model.id} source.npz --method best", code=3)
    monkeypatch.setenv("UGPROMPT_URL", HOST)
    assert "must start with http" in ugprompt("jobs", code=3)
    monkeypatch.setenv("UGPROMPT_URL", f"http://{HOST}:{free_port()}")
    monkeypatch.setattr(connection, "FIRST_PAUSE_SECONDS", 0)
    assert "Is the service running" in ugprompt("jobs", code=4)
