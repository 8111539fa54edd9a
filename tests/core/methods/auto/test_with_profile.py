from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from core.engine import FrozenModel
from core.methods.auto.matching import Matcher
from core.models import Architecture, from_state_dict
from core.scoring import score
from tests.support.shifts import EVEN, ONE_CLASS, SKEWED, Shifted, drifted, trained
from ugprompt.columns import Columns
from ugprompt.program.schema import Scaler

KINDS = ["continuous", "one-hot", "counts"]


@pytest.mark.parametrize("shares", [EVEN, SKEWED, ONE_CLASS])
@pytest.mark.parametrize("kind", KINDS)
def test_other_class_shares_are_not_taken_for_drift(kind, shares):
    Shifted(kind, shares=shares).adapt(reference=True).assert_unchanged("class shares explain")


@pytest.mark.parametrize("kind", KINDS)
def test_gains_and_offsets_are_undone(kind):
    case = Shifted(kind, lambda x: drifted(drifted(x))).adapt(reference=True)
    case.assert_repaired()
    assert "Mapping 6 of 6" in case.report.reason


def test_a_node_classifier_is_repaired():
    Shifted("continuous", drifted, pool="none").adapt(reference=True).assert_repaired()


def test_a_curve_is_undone_by_a_curve():
    case = Shifted("continuous", lambda x: np.exp(2 * x * [0, 1, 0, 0, 0, 1]) + x - 1)
    case.adapt(reference=True).assert_repaired()
    assert case.prompt.columns.tolist() == [1, 5]


def test_drift_is_repaired_without_forcing_the_source_shares_on_a_skewed_target():
    case = Shifted("continuous", lambda x: drifted(x) - [6, 0, 0, 0, 6, 0], SKEWED)
    case.adapt(reference=True).assert_repaired(0.95)


def test_a_new_unit_of_one_count_is_found_though_its_values_are_still_counts():
    case = Shifted("counts", lambda x: x * [1, 1, 10, 1, 1, 1]).adapt(reference=True)
    case.assert_repaired()
    assert "Mapping 1 of 6" in case.report.reason


def test_sparse_features_are_repaired():
    case = Shifted("one-hot", lambda x: x * [30, 1, 1, 1, 0.1, 1])
    for name in ("reference", "target", "test"):
        graphs = getattr(case, name)
        setattr(case, name, replace(graphs, x=sparse.csr_array(graphs.x)))
    case.adapt(reference=True).assert_repaired()


def test_rare_features_take_the_new_unit_that_the_others_share():
    x = (np.random.default_rng(0).random((400, 6)) < [0.3, 0.2, 0.3, 0.1, 0.01, 0.01]) * 1.0
    source, target = (Columns.summarize(part, np.ones(400, int)) for part in (x, 5 * x))
    np.testing.assert_allclose(Matcher(source, target).repair(source.shares).gain, 0.2, 1e-5)


def test_a_dead_feature_is_left_alone():
    case = Shifted("continuous", lambda x: x * [0, 1, 1, 1, 1, 1])
    case.adapt(reference=True).assert_unchanged("No feature differs")


def test_a_repair_that_does_not_bring_the_embeddings_nearer_is_dropped():
    stack = trained("continuous")
    weights = {name: value.clone() for name, value in stack.state_dict().items()}
    weights["convs.0.lin.weight"][:, 3] = 0
    model = FrozenModel(from_state_dict(weights, Architecture(**stack.architecture)))
    case = Shifted("continuous", lambda x: x + np.eye(6)[3] * 5, model=model)
    case.adapt(reference=True).assert_unchanged("no nearer")


def test_a_repair_is_stated_after_the_models_scaler():
    file = trained("continuous").frozen().file
    scaler = Scaler(mean=[100.0] * 6, scale=[8.0] * 6)
    model = FrozenModel(replace(file, program=file.program.model_copy(update={"scaler": scaler})))
    case = Shifted("continuous", lambda x: np.exp(x) * 8 + 100, model=model)
    case.reference = replace(case.reference, x=case.reference.x * 8 + 100)
    plain = Shifted("continuous", np.exp).adapt(reference=True)
    assert len(case.adapt(reference=True).prompt.columns)
    np.testing.assert_allclose(
        score(model, case.prompt, case.test),
        score(plain.model, plain.prompt, plain.test),
        atol=0.02,
    )


@pytest.mark.parametrize(("change", "shares"), [(drifted, EVEN), (None, SKEWED)])
def test_with_independent_labels_drift_is_repaired_and_skew_is_not(change, shares):
    stack = trained("continuous")
    file = from_state_dict(stack.state_dict(), Architecture(**stack.architecture, output="sigmoid"))
    case, unshifted = (
        Shifted("continuous", c, shares, model=FrozenModel(file)) for c in (change, None)
    )
    case.reference = replace(case.reference, y=np.eye(3, dtype=np.int64)[case.reference.y])
    case.adapt(reference=True)
    assert case.report.verdict == ("adapted" if change else "unchanged")
    error = score(case.model, case.prompt, case.test) - score(case.model, None, unshifted.test)
    assert np.abs(error).mean() < 0.03
