import os
import re
import subprocess

import numpy as np
import pytest

from app.demo.data import prepare, read_tu_folder
from core.graphs import read_npz
from tests.support.servers import SERVER
from ugprompt import InputError


def test_the_demo_repairs_one_shift_and_leaves_the_other_alone(tmp_path):
    (tmp_path / "core.py").write_text("raise SystemExit('The decoy was imported')")
    users_own = {"UGPROMPT_DATABASE_URL": f"sqlite:///{tmp_path}/production.db"}
    output = subprocess.check_output(
        [SERVER, "demo"], cwd=tmp_path, env=os.environ | users_own, text=True
    )
    assert "generated" in output
    assert re.findall(r"^(Adapted|Unchanged):", output, re.MULTILINE) == ["Adapted", "Unchanged"]
    repaired, kept = np.array(re.findall(r"Accuracy +([\d.]+)% +([\d.]+)%", output), float)
    assert repaired[1] > repaired[0] + 20
    assert kept[1] == kept[0]
    assert {path.name for path in tmp_path.iterdir()} == {"core.py", "demo"}


def test_a_tu_folder_takes_the_place_of_generated_graphs(tmp_path):
    with pytest.raises(InputError, match="one TUDataset"):
        read_tu_folder(tmp_path)
    nodes = range(40)
    files = {
        "A": [f"{node + 1}, {(node ^ 1) + 1}" for node in nodes],
        "graph_indicator": [node // 2 + 1 for node in nodes],
        "graph_labels": [1, -1] * 10,
        "node_labels": [node % 3 for node in nodes],
    }
    for name, lines in files.items():
        (tmp_path / f"PAIRS_{name}.txt").write_text("".join(f"{line}\n" for line in lines))
    prepare(read_tu_folder(tmp_path), tmp_path / "demo", np.random.default_rng(0))
    target, test = (read_npz(tmp_path / "demo" / f"{name}.npz") for name in ("target", "test"))
    assert (target.count, target.y, len(test.y)) == (5, None, 5)
