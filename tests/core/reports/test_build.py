from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from core.engine import FrozenModel, SparseMatrix, items_of
from core.graphs import Graphs
from core.models import Architecture, from_state_dict
from core.profiles import make_profile
from core.prompts import Identity, InputPrompt, TokenPrompt
from core.reports.build import build_report
from core.scoring import score
from tests.support.builders import Stack
from ugprompt.errors import InputError
from ugprompt.program.schema import Scaler
from ugprompt.report import Report


class Halved(InputPrompt):
    def prompt(self, x):
        return x.scaled(torch.tensor([1, 0.5, 1, 1, 1, 1]))


def graphs(count, seed=0, width=6, shares=(1 / 3, 1 / 3, 1 / 3)):
    """Paths of four nodes, whose first feature tells the class."""
    rng = np.random.default_rng(seed)
    y = rng.choice(3, count, p=shares)
    x = rng.normal(size=(4 * count, width)).astype(np.float32)
    x[:, 0] += 2 * np.repeat(y, 4)
    first = np.flatnonzero(np.arange(4 * count) % 4 < 3)
    return Graphs(x, np.stack([first, first + 1]), np.arange(count + 1) * 4, y=y)


def build(model, adapter, data, profile=None, curves=None):
    report, changes, fitted = build_report(
        model,
        adapter,
        data,
        items_of(model, data),
        method="test",
        level="blind",
        reason="Because.",
        candidates=[],
        curves=curves or {},
        profile=profile,
    )
    # JSON has no NaN, so a report that held one would not come back equal.
    assert Report.model_validate_json(report.model_dump_json()) == report
    return report, changes, fitted


def variant(weights=None, **architecture):
    stack = Stack()
    described = Architecture(**stack.architecture | architecture)
    return from_state_dict(weights or stack.state_dict(), described)


def test_the_figures_are_those_of_the_served_scores():
    model, data, prompt = Stack(norm="batch", seed=1).frozen(), graphs(200), TokenPrompt(6, 2)
    prompt.tokens.data *= 8
    report, changes, fitted = build(model, prompt, data)
    old, new = score(model, None, data), score(model, prompt, data)
    changed = np.flatnonzero(old.argmax(1) != new.argmax(1))
    assert report.verdict == "adapted"
    assert 0 < report.movement.changed == len(changed)
    assert changes.ids.tolist() == changed.tolist()
    assert report.movement.score_shift.largest == pytest.approx(np.abs(new - old).max())
    assert report.after.class_shares == pytest.approx(np.eye(3)[new.argmax(1)].mean(0))
    assert report.before.confidence == pytest.approx(old.max(1).mean())
    assert report.projection.before != report.projection.after
    assert fitted.count == report.items == 200


@pytest.mark.parametrize("count", [1, 50])
def test_the_identity_changes_nothing_and_blind_drift_is_unknown(count):
    report, changes, _ = build(Stack().frozen(), Identity(), graphs(count))
    assert (report.verdict, report.drift.basis, len(changes.ids)) == ("unchanged", "none", 0)
    assert report.before == report.after
    assert report.projection.before == report.projection.after


def test_a_profile_tells_drift_from_other_class_shares():
    model, skewed = Stack().frozen(), graphs(400, seed=1, shares=(0.9, 0.1, 0))
    profile = make_profile(model, graphs(400))
    assert build(model, Identity(), skewed, profile)[0].drift.drifted == 0
    skewed.x[:, 2] += 2
    skewed.x[:, 4] *= 3
    drift = build(model, Identity(), replace(skewed, feature_names=[*"abcdef"]), profile)[0].drift
    assert {feature.name: (feature.shift, feature.spread) for feature in drift.features} == {
        "c": pytest.approx((2, 1), abs=0.2),
        "e": pytest.approx((0, 3), abs=0.2),
    }


def test_blind_drift_comes_from_a_scaler_or_is_marked_as_inferred():
    data, file = graphs(300), variant()
    [feature] = (drift := build(FrozenModel(file), Halved(), data)[0].drift).features
    assert (drift.basis, feature.index, feature.spread) == ("prompt", 1, 2)
    assert build(FrozenModel(file), TokenPrompt(6, 2), data)[0].drift.basis == "none"
    scaler = Scaler(mean=[2, 0, 0, 3, 0, 0], scale=[2, 1, 1, 1, 1, 1])
    file.program = file.program.model_copy(update={"scaler": scaler})
    [feature] = (drift := build(FrozenModel(file), Identity(), data)[0].drift).features
    assert (drift.basis, feature.index, round(feature.shift)) == ("scaler", 3, -3)


def test_a_report_stays_small_and_sparse_features_stay_sparse(monkeypatch):
    model, data = Stack(pool="none", features=500).frozen(), graphs(1000, width=500)
    data = replace(data, x=sp.csr_array(data.x * (data.x > 2)), y=np.repeat(data.y, 4))
    profile = make_profile(model, data)
    monkeypatch.delattr(SparseMatrix, "dense")
    curves = {"loss": [*np.linspace(1, 0, 10_000), float("nan")]}
    moved = replace(data, x=sp.csr_array(graphs(1000, width=500).x > 0, dtype=np.float32))
    report, *_ = build(model, TokenPrompt(500, 2), moved, profile, curves)
    assert report.drift.drifted > 400
    assert report.curves[0].values[-1] is None
    assert len(report.model_dump_json()) < 25_000


def test_independent_labels_are_counted_one_by_one():
    model, data = FrozenModel(variant(output="sigmoid")), graphs(50)
    report, changes, _ = build(model, Halved(), data)
    assert report.after.class_shares == pytest.approx((score(model, Halved(), data) > 0.5).mean(0))
    assert changes.predictions == 150


def test_a_bare_encoder_with_an_adapters_own_classes_has_no_before():
    class Prototypes(InputPrompt):
        def prompt(self, x):
            return x

        def forward(self, model, batch):
            output = model.run(batch)
            return output._replace(logits=output.embedding[:, :2])

    adapter = Prototypes()
    adapter.class_names = ["low", "high"]
    weights = {key: value for key, value in Stack().state_dict().items() if "head" not in key}
    for model in (FrozenModel(variant(weights)), Stack().frozen()):
        report, changes, _ = build(model, adapter, graphs(20))
        assert report.after.class_names == ["low", "high"]
        assert (report.movement, changes) == (None, None)
        assert (report.before is None) == (model.program.classes is None)


def test_scores_that_overflow_are_an_error_that_names_the_item():
    data = graphs(5)
    data.x[8:12] = 3e38
    with pytest.raises(InputError, match="tem 2"):
        build(Stack(conv="graphconv", pool="sum").frozen(), Identity(), data)
