import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.support.backends import Redis, program
from tests.support.jobs import predict, run_job
from tests.support.processes import HOST, Process, free_port, wait_until

ROOT = Path(__file__).parents[2]


def services(folder, *files, **variables):
    """As Compose itself reads them. Run in `folder`, so that a developer's .env plays no part."""
    compose = program("docker-compose")
    if "--format" not in subprocess.check_output([compose, "config", "--help"], text=True):
        pytest.skip("docker-compose is older than 2; .ci/servers installs a newer one")
    options = [f"--file={ROOT / name}" for name in ("docker-compose.yml", *files)]
    command = [compose, *options, f"--project-directory={folder}", "config", "--format=json"]
    return json.loads(subprocess.check_output(command, env=variables))["services"]


def test_only_the_api_is_published_and_only_on_loopback(tmp_path):
    config = services(tmp_path)
    ports = [(name, p["host_ip"]) for name, each in config.items() for p in each.get("ports", [])]
    assert ports == [("api", "127.0.0.1")]
    assert all(each["healthcheck"]["test"] for each in config.values())


def test_the_gpu_override_changes_only_the_worker(tmp_path):
    plain, gpu = services(tmp_path), services(tmp_path, "docker-compose.gpu.yml")
    worker = gpu.pop("worker")
    assert worker["build"]["args"] == {"VARIANT": "cuda"}
    assert worker["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert gpu == {name: plain[name] for name in ("api", "postgres", "redis")}


def test_the_compose_files_own_commands_finish_a_job(tmp_path, postgres):
    config = services(tmp_path, UGPROMPT_API_KEY="secret")
    postgres.new_database(config["postgres"]["environment"]["POSTGRES_DB"])
    redis, port = Redis(), free_port()
    redis.command = [*config["redis"]["command"], "--bind", HOST, "--port", str(redis.port)]
    local = {
        r"0\.0\.0\.0|(?<=@)postgres|(?<=//)redis": HOST,
        "^/data$": str(tmp_path / "data"),
        r"\b5432\b": str(postgres.port),
        r"\b6379\b": str(redis.port),
        r"\b8000\b": str(port),
    }
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def localized(word):
        for pattern, replacement in local.items():
            word = re.sub(pattern, replacement, word)
        return word

    def start(name):
        variables = {key: localized(value) for key, value in config[name]["environment"].items()}
        variables |= {"PATH": path, "OMP_NUM_THREADS": "1", "UGPROMPT_TRAINER_NICENESS": "0"}
        command = map(localized, config[name]["command"])
        return Process(command, tmp_path / f"{name}.log", cwd=tmp_path, env=variables)

    def healthy(name):
        check = [localized(word) for word in config[name]["healthcheck"]["test"][1:]]
        return subprocess.run(check, env={"PATH": path}, capture_output=True).returncode == 0

    with ExitStack() as stack:
        assert not healthy("api")
        for process in (redis, start("api"), start("worker")):
            stack.enter_context(process)
        wait_until(lambda: all(map(healthy, ["postgres", "redis", "api"])), interval=1)
        client = stack.enter_context(httpx.Client(base_url=f"http://{HOST}:{port}", timeout=60))
        assert client.get("/jobs").status_code == 401
        client.headers["Authorization"] = "Bearer secret"
        job = run_job(client)
        assert job["status"] == "succeeded"
        assert predict(client, prompt=job["prompt"]).status_code == 200
