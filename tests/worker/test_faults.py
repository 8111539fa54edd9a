import subprocess
import sys

import pytest

from tests.support.backends import program


def survives(mode, jobs):
    command = [sys.executable, "-m", "benchmarks.faults", mode, f"--jobs={jobs}", "--rounds=1"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"{jobs} jobs, {jobs} prompts" in result.stdout


def test_every_job_of_a_cluster_succeeds_once_whatever_fails():
    for name in ("postgres", "redis-server", "weed"):
        program(name)
    survives("cluster", 17)


def test_every_embedded_job_succeeds_once_whatever_fails():
    if subprocess.call([program("unshare"), "--map-root-user", "--mount", "true"]):
        pytest.skip("this user may not make the mount namespace that the small disk needs")
    survives("embedded", 13)
