from dataclasses import replace

import numpy as np
import pytest

from core.engine import FrozenModel
from core.methods.auto.codings import recode
from tests.support.shifts import EVEN, ONE_CLASS, SKEWED, Shifted, drifted, trained
from ugprompt.columns import Columns
from ugprompt.program.schema import Scaler


@pytest.mark.parametrize("shares", [EVEN, SKEWED, ONE_CLASS])
@pytest.mark.parametrize("norm", ["none", "batch"])
@pytest.mark.parametrize("kind", ["continuous", "one-hot"])
def test_other_class_shares_are_not_taken_for_drift(kind, norm, shares):
    Shifted(kind, shares=shares, norm=norm).adapt().assert_unchanged("left as it is")


def test_indicators_are_brought_back_to_zero_and_one():
    case = Shifted("one-hot", lambda x: x * 1.3 + [0.8, -0.2, 0.1, -0.3, 0.4, 0.2]).adapt()
    case.assert_repaired()


def test_an_unusual_coding_that_the_model_does_not_mind_is_left_alone():
    Shifted("one-hot", lambda x: x * 0.95 + 0.02).adapt().assert_unchanged("do not confirm")


def test_continuous_drift_that_nothing_can_witness_is_left_alone():
    Shifted("continuous", drifted).adapt().assert_unchanged("Reference graphs")


@pytest.mark.parametrize("change", [drifted, lambda x: x * [1, 1000, 1, 1, 1, 1]])
@pytest.mark.parametrize("pool", ["mean", "none"])
def test_batch_norms_show_the_way_back(change, pool):
    Shifted("continuous", change, norm="batch", pool=pool).adapt().assert_repaired()


def test_a_scaler_shows_a_change_of_units():
    file = trained("continuous").frozen().file
    scaler = Scaler(mean=[100.0] * 6, scale=[1.0] * 6)
    model = FrozenModel(replace(file, program=file.program.model_copy(update={"scaler": scaler})))
    case = Shifted("continuous", lambda x: (x + 100) * [1, 2.54, 1, 1, 1, 1], model=model)
    case.adapt().assert_repaired()


def indicators():
    return (np.random.default_rng(0).random((400, 5)) < [0.5, 0.3, 0.1, 0.7, 0.2]).astype(float)


def repair_of(x):
    return recode(Columns.summarize(x.astype(np.float32), np.ones(len(x), int)), None)[0]


@pytest.mark.parametrize(
    "coding",
    [
        lambda x: x,
        lambda x: 2 * x - 1,
        lambda x: x + 1,
        lambda x: x / 3,
        lambda x: x - x.mean(0),
        lambda x: x / x.std(0),
        lambda x: (x - x.mean(0)) / x.std(0),
        lambda x: ((x - x.mean(0)) / x.std(0)).clip(-2, 2),
    ],
)
def test_usual_codings_pass_however_often_each_level_occurs(coding):
    x = coding(indicators())
    assert not repair_of(x).changed.any()
    assert not repair_of(x[x[:, 0] > x[:, 0].mean()]).changed.any()


@pytest.mark.parametrize(("centre", "complete"), [(False, False), (True, True)])
def test_a_continuous_feature_can_be_checked_only_beside_standardized_ones(centre, complete):
    x = np.column_stack([indicators(), np.linspace(-2, 2, 400)]).astype(np.float32)
    x = (x - x.mean(0)) / x.std(0) if centre else x
    assert recode(Columns.summarize(x, np.ones(400, int)), None)[1] == complete


def test_standardized_neighbours_have_a_drifted_indicator_standardized():
    x = (indicators() - indicators().mean(0)) / indicators().std(0)
    shifted = x + np.eye(5)[2] * 0.6
    repair = repair_of(shifted)
    np.testing.assert_allclose(shifted * repair.gain + repair.offset, x, atol=1e-5)
