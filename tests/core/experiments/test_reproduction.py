import json
import math
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from core.engine import FrozenModel
from core.experiments import few_shot_trial, graphprompt_tables, shift_trial, ugprompt_tables
from core.experiments.cli import app
from core.experiments.datasets import load
from core.experiments.few_shot_trial import FewShotTrial, draw_task
from core.experiments.measures import measure
from core.experiments.runs import Workspace, read_results, run_trials
from core.experiments.shift_trial import ShiftTrial
from core.experiments.tables import Cell, Options
from core.graphs import read_npz, write_npz
from core.methods.config import JobConfig
from core.models import Architecture, load_model
from core.scoring import score


def write_tu(folder, name, graphs, size):
    """Rings whose node attribute tells the graph's class."""
    rng = np.random.default_rng(0)
    owner = np.repeat(np.arange(graphs), size)
    nodes = np.arange(len(owner))
    edges = np.stack([nodes, owner * size + (nodes + 1) % size], 1) + 1
    tables = {
        "A": np.concatenate([edges, edges[:, ::-1]]),
        "graph_indicator": owner + 1,
        "graph_labels": np.arange(graphs) % 2,
        "node_labels": rng.integers(3, size=len(owner)),
        "node_attributes": 4 * (owner % 2) + rng.normal(size=len(owner)),
    }
    for part, values in tables.items():
        np.savetxt(folder / f"{name}_{part}.txt", values, "%g", ",")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_tu(folder, "DHFR", graphs=60, size=6)
    write_tu(folder, "PROTEINS", graphs=12, size=50)
    return folder


@pytest.fixture
def workspace(data, tmp_path):
    (tmp_path / "models").mkdir()
    return Workspace(data, tmp_path)


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_shift_commands_make_a_model_that_the_service_takes(data, tmp_path):
    write_npz(load("DHFR", data), tmp_path / "all.npz")
    command("split", tmp_path / "all.npz", "--by", "homophily", "--out", tmp_path)
    command("train-source", tmp_path / "source.npz", "--epochs", 20, "--out", tmp_path)

    architecture = Architecture(
        **json.loads((tmp_path / "config.json").read_text())["architecture"]
    )
    model = FrozenModel(load_model(tmp_path / "checkpoint.safetensors", architecture, None))
    target = read_npz(tmp_path / "target.npz")
    assert (score(model, None, target).argmax(1) == target.y).mean() > 0.9


def test_a_table_is_written_and_a_rerun_repeats_no_trial(data, tmp_path):
    arguments = ["reproduce", 9, "--dataset", "DHFR", "--seeds", 1, "--workers", 1]
    arguments += ["--data", data, "--out", tmp_path]
    table = command(*arguments)
    results = (tmp_path / "results.jsonl").read_text()
    assert len(results.splitlines()) == 3
    assert "| base model | not run (47.7) | not run (51.8) | not run | 100.0 (75.5) |" in table
    assert "<svg" in (tmp_path / "table-9.svg").read_text()

    assert command(*arguments) == table
    assert (tmp_path / "results.jsonl").read_text() == results


def test_one_failing_trial_does_not_stop_the_others(workspace):
    good = ShiftTrial("DHFR", 0, "gpf", {"epochs": 1}, "density", "gcn", 50)
    assert run_trials([replace(good, method="unknown"), good], workspace, 2) == 1
    assert good.key in read_results(workspace.out)


def test_every_table_names_settings_that_its_methods_take():
    options = Options(seeds=1, shots=[1, 3])
    for table in (ugprompt_tables.tables(options) | graphprompt_tables.tables(options)).values():
        own = {"base", "majority", "untrained", "supervised"}
        trials = [trial for trial in table.trials() if trial.method not in own]
        assert trials
        for trial in trials:
            JobConfig(method=trial.method, hyperparameters=trial.settings).settings()


def test_a_cell_chooses_settings_on_validation_and_pairs_gains_by_seed():
    choices = [[ShiftTrial("", n, name, {}, "", "gcn") for n in (0, 1)] for name in "ab"]
    figures = [(90, 10, 40), (90, 10, 70), (41, 20, 40), (73, 20, 70)]
    results = {
        trial.key: dict(zip(("f1", "validation_f1", "base_f1"), each, strict=True))
        for trial, each in zip(choices[0] + choices[1], figures, strict=True)
    }
    assert Cell("f1", choices, 56.0, 51.8).text(results) == "+2.0 ± 1.0 (+4.2)"
    del results[choices[0][1].key]
    assert Cell("f1", choices, math.nan).text(results) == "not run"


def test_f1_is_given_as_the_macro_mean_and_for_the_positive_class():
    figures = measure(np.array([1, 1, 0, 0, 0]), np.array([1, 0, 1, 0, 0]))
    assert figures == pytest.approx({"f1": (50 + 200 / 3) / 2, "positive_f1": 50, "accuracy": 60})


def test_a_few_shot_task_tests_on_no_item_that_it_learns_or_chooses_from():
    labels = np.array([0] * 9 + [1] * 7 + [2])
    support, validation, test = draw_task(labels, 2, np.random.default_rng(0))
    assert sorted([*support, *validation, *test]) == list(range(17))
    assert (labels[support].tolist(), labels[validation].tolist()) == (
        [0, 0, 1, 1, 2],
        [0, 0, 1, 1],
    )


def predictions_of(trial, workspace, module, monkeypatch):
    seen = []
    monkeypatch.setattr(module, "measure", lambda predicted, *_: seen.append(predicted) or {})
    trial.run(workspace)
    return np.concatenate(seen)


def test_no_label_of_a_test_item_reaches_a_shift_trial(workspace, monkeypatch):
    trial = ShiftTrial("DHFR", 0, "graphprompt", {"epochs": 2}, "homophily", "gcn", 50)
    before = predictions_of(trial, workspace, shift_trial, monkeypatch)
    source, target = shift_trial._domains(workspace.data, "DHFR", "homophily", 0)
    y = target.graphs.y.copy()
    y[target.test] ^= 1
    flipped = replace(target, graphs=replace(target.graphs, y=y))
    monkeypatch.setattr(shift_trial, "_domains", lambda *_: (source, flipped))
    np.testing.assert_array_equal(
        predictions_of(trial, workspace, shift_trial, monkeypatch), before
    )


@pytest.mark.parametrize("method", ["graphprompt", "untrained", "supervised"])
@pytest.mark.parametrize("level", ["graph", "node"])
def test_no_label_of_a_test_item_reaches_a_few_shot_trial(method, level, workspace, monkeypatch):
    settings = {"epochs": 2, "learning_rate": 0.01}
    trial = FewShotTrial("PROTEINS", 0, method, settings, level, 1, {"epochs": 1})
    before = predictions_of(trial, workspace, few_shot_trial, monkeypatch)

    def draw_and_relabel(labels, shots, rng):
        parts = draw_task(labels, shots, rng)
        labels[parts[2]] = 0
        return parts

    monkeypatch.setattr(few_shot_trial, "draw_task", draw_and_relabel)
    corpus = few_shot_trial._load(workspace.data, "PROTEINS", level)
    monkeypatch.setattr(few_shot_trial, "_load", lambda *_: replace(corpus, y=corpus.y.copy()))
    after = predictions_of(trial, workspace, few_shot_trial, monkeypatch)
    np.testing.assert_array_equal(after, before)


def test_a_node_task_hides_the_label_that_it_predicts(data):
    graphs, whole = few_shot_trial._load(data, "PROTEINS", "node"), load("PROTEINS", data)
    np.testing.assert_array_equal(graphs.x, whole.x[:, :1])
    np.testing.assert_array_equal(np.eye(3)[graphs.y], whole.x[:, 1:])
