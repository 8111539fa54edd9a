from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from cloudcoil.models.keda.v1alpha1 import ScaledObject
from sqlalchemy import text

from core.store import queue
from core.store.settings import ENV_PREFIX, Settings
from core.store.tables import Job

FOLDER = Path(__file__).parents[2] / "deploy" / "kubernetes"
FILES = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
RESOURCES = [each for name in FILES for each in yaml.safe_load_all((FOLDER / name).read_text())]
DEPLOYMENTS = {r["metadata"]["name"]: r for r in RESOURCES if r["kind"] == "Deployment"}


def settings_of(deployment):
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    ours = [each for each in container["env"] if each["name"].startswith(ENV_PREFIX)]
    return Settings(**{v["name"].removeprefix(ENV_PREFIX).lower(): v["value"] for v in ours})


@pytest.mark.parametrize(
    "resource", RESOURCES, ids=lambda r: f"{r['kind']}-{r['metadata']['name']}"
)
def test_every_resource_fits_its_schema(resource):
    if resource["kind"] == "ScaledObject":
        ScaledObject.model_validate(resource, extra="forbid")
    else:
        kubernetes_validate.validate(resource, "1.33", strict=True)


@pytest.mark.parametrize("name", DEPLOYMENTS)
def test_pods_get_time_to_drain(name):
    grace = DEPLOYMENTS[name]["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]
    assert grace > settings_of(DEPLOYMENTS[name]).drain_seconds


def test_each_scaler_counts_the_unfinished_jobs_of_its_own_workers(store):
    for name in ("cpu", "cpu", "cpu", "gpu"):
        queue.submit(store, Job(project_id="default", kind="adapt", config={}, queue=name))
    queue.succeed(store, queue.claim(store, ["cpu"]))
    queue.claim(store, ["cpu"])
    counts = {}
    with store.database.read() as session:
        for scaler in (r["spec"] for r in RESOURCES if r["kind"] == "ScaledObject"):
            queues = settings_of(DEPLOYMENTS[scaler["scaleTargetRef"]["name"]]).worker_queues
            counts[queues] = session.scalar(text(scaler["triggers"][0]["metadata"]["query"]))
    assert counts == {("cpu",): 2, ("gpu",): 1}
