from dataclasses import replace

import numpy as np
import pytest

from core.methods.auto.labelled import Labels
from core.scoring import score
from tests.support.shifts import Shifted, drifted
from ugprompt.errors import InputError


def keep_labels(case, count):
    y = np.where(np.arange(len(case.target.y)) < count, case.target.y, -1)
    case.target = replace(case.target, y=y)
    return case


def test_a_few_labels_repair_what_nothing_else_could_witness():
    case = keep_labels(Shifted("continuous", drifted), 40).adapt(use_labels=True)
    case.assert_repaired(0.85)
    assert case.report.level == "labels"
    assert [c.name for c in case.report.candidates if c.kept] == ["Train on the labels"]


def test_labels_change_nothing_where_there_is_no_shift():
    case = keep_labels(Shifted("continuous"), 40).adapt(use_labels=True)
    case.assert_unchanged("not better beyond chance")


def test_labels_overrule_a_repair_that_harms():
    case = Shifted("continuous", drifted)
    case.target = replace(case.target, y=score(case.model, None, case.target).argmax(1))
    case.adapt(reference=True, use_labels=True)
    assert not case.report.candidates[0].kept
    assert "speak against" in case.report.candidates[0].reason


def test_too_few_labels_are_not_judged_by():
    case = keep_labels(Shifted("continuous", drifted), 5).adapt(use_labels=True)
    case.assert_unchanged("the job has 5")


def test_edges_listed_once_are_refused_only_where_the_reference_is_undirected():
    def listed_once(graphs):
        return replace(graphs, edge_index=graphs.edge_index[:, np.less(*graphs.edge_index)])

    case = Shifted("continuous")
    case.target = listed_once(case.target)
    with pytest.raises(InputError, match="one direction only"):
        case.adapt(reference=True)
    case.reference = listed_once(case.reference)
    assert case.adapt(reference=True).report.verdict == "unchanged"


@pytest.mark.parametrize("count", [1, 19])
def test_too_few_items_are_left_alone(count):
    case = Shifted("continuous", drifted)
    case.target = case.target.take(np.arange(count))
    case.adapt(reference=True).assert_unchanged("too little to adapt on")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("level", [{}, {"reference": True}, {"use_labels": True}])
@pytest.mark.parametrize("norm", ["none", "batch"])
@pytest.mark.parametrize(
    "change",
    [np.zeros_like, lambda x: x * 0 + 0.37, lambda x: x * 1e12, lambda x: x * 1e-20, np.sign],
)
def test_degenerate_features_give_a_usable_prompt(change, norm, level):
    case = Shifted("continuous", change, norm=norm)
    case.target = case.target.take(np.arange(24))
    assert np.isfinite(score(case.model, case.adapt(**level).prompt, case.test)).all()


@pytest.mark.parametrize("count", [10, 40])
def test_each_label_judges_one_prompt_which_most_other_labels_trained(count, monkeypatch):
    trained_on, judged, train, marks = {}, [], Labels._train, Labels._marks

    def noting_train(self, start, labelled, name):
        prompt = train(self, start, labelled, name)
        trained_on[prompt] = set(labelled)
        return prompt

    def noting_marks(self, prompt, items):
        if prompt in trained_on:
            assert trained_on[prompt].isdisjoint(items)
            assert len(trained_on[prompt]) >= 0.7 * count
            judged.extend(items)
        return marks(self, prompt, items)

    monkeypatch.setattr(Labels, "_train", noting_train)
    monkeypatch.setattr(Labels, "_marks", noting_marks)
    keep_labels(Shifted("continuous", drifted), count).adapt(use_labels=True)
    assert sorted(judged) == list(range(count))
