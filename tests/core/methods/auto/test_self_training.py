from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
import torch
import torch.nn.functional as F

from core.engine import SparseMatrix
from core.graphs import Graphs
from core.methods.auto.sample import Sample
from core.methods.auto.self_training import self_train
from core.methods.auto.self_training_centroids import Centroids, feature_scales
from core.methods.config import JobConfig
from core.methods.jobs import make_task, run_job
from core.profiles import make_profile
from core.prompts import load_adapter, save_adapter
from core.scoring import score
from tests.support.builders import Stack

WORDS, CLASSES, NODES = 600, 3, 1200
EVEN, SKEWED = (1 / 3, 1 / 3, 1 / 3), (0.8, 0.15, 0.05)


def citations(seed, homophily=0.85, shares=EVEN, new_words=True):
    """Documents whose class favours some words. The source knows only half of those."""
    rng = np.random.default_rng(seed)
    y = rng.choice(CLASSES, NODES, p=shares)
    word = np.arange(WORDS)
    marks = (word % (2 * CLASSES) == y[:, None]) & (new_words | (word < WORDS // 2))
    x = rng.random((NODES, WORDS)) < np.where(marks, 0.085, 0.025)
    source, target = rng.integers(NODES, size=(2, 40 * NODES))
    wanted = np.where(y[source] == y[target], homophily, (1 - homophily) / (CLASSES - 1))
    edges = np.stack([source, target])[:, rng.random(len(source)) < wanted][:, :NODES]
    x = sp.csr_array(x.astype(np.float32))
    return Graphs(x, np.hstack([edges, edges[::-1]]), np.array([0, NODES]), y=y)


@cache
def trained():
    graphs, stack = citations(0, new_words=False), Stack(pool="none", features=WORDS)
    x, edges, y = map(torch.from_numpy, (graphs.x.toarray(), graphs.edge_index, graphs.y))
    optimizer = torch.optim.Adam(stack.requires_grad_().parameters(), 0.02, weight_decay=5e-3)
    for _ in range(40):
        optimizer.zero_grad()
        F.cross_entropy(stack(x, edges), y).backward()
        optimizer.step()
    return stack.requires_grad_(False)


def trial(graphs, model=None, profile=None, **config):
    task = make_task(JobConfig(**config), model or trained().frozen(), graphs, profile)
    return self_train(Sample(task))


def gain(prompt, graphs, model=None, hops=None):
    scores = [score(model or trained().frozen(), p, graphs, hops) for p in (None, prompt)]
    before, after = (np.mean(part.argmax(1) == graphs.y) for part in scores)
    return after - before


def test_auto_learns_new_words_and_its_stored_prompt_helps_on_another_graph(tmp_path):
    outcome = run_job(JobConfig(), trained().frozen(), citations(1))
    save_adapter(outcome.adapter, tmp_path / "prompt")
    assert outcome.report.candidates[-1].name == "Self-training"
    assert outcome.report.candidates[-1].kept
    assert gain(load_adapter(tmp_path / "prompt"), citations(2)) > 0.04


def test_a_graph_classifier_learns_from_ego_graphs():
    stack = Stack(pool="mean", features=WORDS)
    stack.load_state_dict(trained().state_dict())
    target, test = (replace(citations(seed), nodes=np.arange(NODES)) for seed in (1, 2))
    result = trial(target, stack.frozen(), hops=1)
    assert result.kept
    result.prompt.hops = 1
    assert gain(result.prompt, test, stack.frozen(), hops=1) > 0.03


@pytest.mark.parametrize("homophily", [0.0, 1 / 3, 0.5])
def test_it_abstains_where_neighbours_do_not_share_classes(homophily):
    result = trial(citations(1, homophily))
    assert not result.kept
    assert "do not tend to share" in result.reason
    assert result.evidence["homophily"] == pytest.approx((3 * homophily - 1) / 2, abs=0.35)


def test_it_abstains_where_the_features_say_nothing_together():
    graphs, rng = citations(1), np.random.default_rng(0)
    shuffled = sp.csr_array(rng.permuted(graphs.x.toarray(), axis=0))
    result = trial(replace(graphs, x=shuffled))
    assert not result.kept
    assert "do not bear each other out" in result.reason


@pytest.mark.parametrize(
    "change",
    [
        {"edge_index": np.zeros((2, 0), np.int64)},
        {"edge_index": np.tile(np.arange(NODES), (2, 1))},
        {"x": sp.csr_array((NODES, WORDS), dtype=np.float32)},
        {"x": np.ones((NODES, WORDS), np.float32)},
        {"nodes": np.arange(50)},
    ],
)
def test_it_abstains_where_there_is_nothing_to_learn_from(change):
    assert not trial(replace(citations(1), **change)).kept


def test_the_sources_class_shares_count_only_where_the_targets_are_near_them():
    profile = make_profile(trained().frozen(), citations(0, new_words=False))
    assert "toward the source" in trial(citations(1), profile=profile).reason
    skewed = citations(1, shares=SKEWED)
    informed, blind = trial(skewed, profile=profile), trial(skewed)
    torch.testing.assert_close(informed.prompt.state_dict(), blind.prompt.state_dict())


def test_a_true_prior_helps_and_a_false_one_is_voted_down():
    target, test = citations(1, shares=SKEWED), citations(2, shares=SKEWED)
    right = trial(target, class_prior=SKEWED)
    assert "that you gave" in right.reason
    assert gain(right.prompt, test) > gain(trial(target).prompt, test) + 0.02
    assert "that you gave" not in trial(target, class_prior=SKEWED[::-1]).reason


def test_sparse_features_stay_sparse_and_give_the_dense_prompt(monkeypatch):
    graphs = citations(1)
    dense = trial(replace(graphs, x=graphs.x.toarray())).prompt
    monkeypatch.delattr(SparseMatrix, "dense")
    torch.testing.assert_close(trial(graphs).prompt.tokens, dense.tokens, atol=1e-3, rtol=0)


def test_centroid_scores_do_not_depend_on_units():
    rng, graphs = np.random.default_rng(0), citations(1)
    plain = graphs.x.toarray().astype(np.float64)
    scores = []
    for x in (plain, plain * np.exp(2 * rng.normal(size=WORDS)) + rng.normal(size=WORDS)):
        fit = Centroids(x, feature_scales(x), seed=0).fit(np.eye(CLASSES)[graphs.y])
        scores.append((x - x.mean(axis=0)) @ fit.keys - fit.own)
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_an_item_does_not_confirm_its_own_label():
    x = citations(1).x
    labels = np.random.default_rng(0).integers(CLASSES, size=NODES)
    fit = Centroids(x, feature_scales(x), seed=0).fit(np.eye(CLASSES)[labels])
    scores = x @ fit.keys - x.mean(axis=0) @ fit.keys
    assert np.mean(scores.argmax(1) == labels) > 0.6
    assert np.mean((scores - fit.own).argmax(1) == labels) < 0.38
