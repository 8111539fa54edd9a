import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from core.store.tables import Base
from tests.formats.snapshot import KEY
from tests.support.jobs import ended, job_when, predict
from tests.support.servers import Service


@pytest.mark.parametrize("archive", ["format1.zip"])
def test_a_data_folder_of_an_earlier_release_still_works(archive, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(archive), tmp_path / "data")
    known = json.loads((tmp_path / "data" / "known.json").read_text())
    with Service(tmp_path) as service, service.client() as client:

        def get(path):
            return client.get(path).raise_for_status()

        assert client.get("/jobs").status_code == 401
        client.headers["Authorization"] = f"Bearer {KEY}"
        for kind in ("jobs", "models", "datasets", "profiles", "prompts", "deployments"):
            assert get(f"/{kind}").json()["items"]
        for prompt, scores in known["scores"].items():
            answer = predict(client, prompt=prompt).raise_for_status().json()
            np.testing.assert_allclose(answer["scores"], scores, atol=1e-4)
            assert get(f"/prompts/{prompt}/report").json()["reason"]
        audit = get(f"/prompts/{known['prompt']}/audit").json()
        assert audit["gain"]["gain"] == known["gain"]["gain"]
        assert get("/deployments/live/drift").json()["prompt"] == known["prompt"]
        assert len(get(f"/jobs/{known['scoring']}/result").text.splitlines()) == 91

        parts = {name: (None, id) for name, id in known["inputs"].items()}
        answer = client.post("/jobs", files=parts)
        assert answer.status_code == 202, answer.text
        assert job_when(client, answer.json()["id"], ended)["status"] == "succeeded"
    with service.store().database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
