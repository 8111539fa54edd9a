"""The manual and the alerting rules name what the service really has."""

import re
from pathlib import Path

import yaml

from core.store.settings import Settings

ROOT = Path(__file__).parents[2]


def test_the_manual_lists_every_setting_with_its_default():
    page = (ROOT / "docs" / "deployment.md").read_text()
    rows = re.findall(r"^\| `UGPROMPT_(\w+)` \| (?:`(.+?)`)?", page, re.MULTILINE)
    documented = Settings(**{name.lower(): default or None for name, default in rows})
    assert documented.model_fields_set == set(Settings.model_fields)
    assert documented.model_dump() == Settings.model_construct().model_dump()


def test_alerts_watch_metrics_that_exist(embedded_service):
    (group,) = yaml.safe_load((ROOT / "deploy" / "alerts.yaml").read_text())["groups"]
    watched = {
        name for rule in group["rules"] for name in re.findall(r"ugprompt_\w+", rule["expr"])
    }
    with embedded_service.client() as client:
        offered = set(re.findall(r"ugprompt_\w+", client.get("/metrics").text))
    assert "ugprompt_deployment_drift" in watched
    assert watched <= offered
