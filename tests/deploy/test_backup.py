"""Runs the commands of docs/operations.md on a live service, and serves the result."""

import os
import re
import subprocess
from pathlib import Path

from tests.support.backends import program
from tests.support.jobs import predict, run_job
from tests.support.servers import Service

PAGE = Path(__file__).parents[2] / "docs" / "operations.md"


def run_documented(tool, folder, settings):
    (code,) = [c for c in re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.S) if tool in c]
    path = os.pathsep.join([str(Path(program(tool)).parent), os.environ["PATH"]])
    variables = settings.environment() | {"PATH": path}
    subprocess.run(["bash", "-euc", code], cwd=folder, env=variables, check=True)


def test_a_restored_backup_serves_the_same_scores_and_takes_jobs(service, request, tmp_path):
    with service.client() as client:
        job = run_job(client)
        scores = predict(client, prompt=job["prompt"]).json()["scores"]
    if service.settings.database_url:
        run_documented("pg_dump", tmp_path, service.settings)
        empty = request.getfixturevalue("postgres").new_database()
        restored = Service(tmp_path / "new", database_url=empty)
        run_documented("pg_restore", tmp_path, restored.settings)
    else:
        run_documented("sqlite3", tmp_path, service.settings)
        restored = Service(tmp_path / "new", data_dir=tmp_path / "backup")
    with restored, restored.client() as client:
        assert client.get(f"/jobs/{job['id']}").json() == job
        assert predict(client, prompt=job["prompt"]).json()["scores"] == scores
        assert run_job(client)["status"] == "succeeded"
