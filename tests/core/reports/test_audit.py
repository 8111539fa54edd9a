import numpy as np
import pytest

from core.reports.audit import Changes, draw_sample, estimate_gain, net_fixes_interval
from ugprompt.errors import InputError


def population(fixed, broken, neither, unchanged=500):
    """Scores before and after a prompt, and the truth, which is always class 0."""
    counts = [fixed, broken, neither, unchanged]
    before, after = np.repeat([1, 0, 1, 0], counts), np.repeat([0, 1, 2, 0], counts)
    return Changes.between(np.eye(3)[before], np.eye(3)[after]), (fixed - broken) / sum(counts)


@pytest.mark.parametrize("labelled", [5, 20, 50, 150])
@pytest.mark.parametrize("changed", [160, 5000])
@pytest.mark.parametrize(
    "shares", [(0.5, 0.5, 0), (0.95, 0.05, 0), (0.6, 0.2, 0.2), (0.02, 0.08, 0.9), (0, 1, 0)]
)
def test_the_interval_covers_the_true_gain(shares, changed, labelled):
    counts = np.round(np.array(shares) * changed).astype(int)
    draws = np.random.default_rng(0).multivariate_hypergeometric(counts, labelled, size=4000)
    outcomes, times = np.unique(draws[:, :2], axis=0, return_counts=True)
    low, high = np.array(
        [net_fixes_interval(*outcome, labelled, counts.sum(), 0.95) for outcome in outcomes]
    ).T
    truth = counts[0] - counts[1]
    assert np.average((low <= truth) & (truth <= high), weights=times) >= 0.945


def test_drawn_samples_give_an_unbiased_gain_and_a_useful_interval():
    changes, truth = population(300, 100, 100)
    gains = [
        estimate_gain(changes, {change.id: 0 for change in draw_sample(changes, 60, seed)})
        for seed in range(300)
    ]
    assert np.mean([gain.gain for gain in gains]) == pytest.approx(truth, abs=0.01)
    assert np.mean([gain.low <= truth <= gain.high for gain in gains]) >= 0.94
    assert np.mean([gain.verdict == "better" for gain in gains]) > 0.9


def test_labelling_every_change_gives_the_exact_gain():
    changes, truth = population(4, 9, 2)
    gain = estimate_gain(changes, {change.id: 0 for change in draw_sample(changes, 100)})
    assert [gain.low, gain.gain, gain.high] == pytest.approx([truth] * 3)
    assert (gain.verdict, gain.fixed, gain.broken) == ("worse", 4, 9)


def test_a_prompt_that_changes_nothing_gains_nothing():
    changes, _ = population(0, 0, 0)
    gain = estimate_gain(changes, {})
    assert draw_sample(changes, 10) == []
    assert (gain.low, gain.gain, gain.high) == (0, 0, 0)


def test_a_larger_sample_extends_a_smaller_one_after_storage():
    changes, _ = population(30, 30, 30)
    stored = Changes.from_bytes(changes.to_bytes())
    assert draw_sample(stored, 40, seed=3)[:10] == draw_sample(changes, 10, seed=3)


def test_each_independent_label_is_a_prediction():
    before, after = np.full((4, 3), 0.1), np.full((4, 3), 0.2)
    after[2, 1] = 0.9
    changes = Changes.between(before, after, independent=True)
    [change] = draw_sample(changes, 5)
    assert (change.item, change.label, change.before, change.after) == (2, 1, 0, 1)
    assert estimate_gain(changes, {change.id: 1}).gain == pytest.approx(1 / 12)


@pytest.mark.parametrize(
    ("labels", "message"),
    [({}, "No labels"), ({10**30: 0}, "not a changed"), ({0: 3}, "0 to 2"), ({0: -1}, "0 to 2")],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        estimate_gain(population(5, 5, 5)[0], labels)
