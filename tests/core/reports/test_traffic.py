from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

from core.graphs import Graphs
from core.reports.traffic import Summary, drift


def traffic(seed, count, nodes=10, width=200):
    """Awkward features: shared within a graph, heavy-tailed, rare, constant, far from zero."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(nodes // 2, nodes * 2, count)
    x = np.repeat(rng.normal(size=(count, width)), sizes, axis=0)
    x += rng.normal(size=x.shape)
    x[:, 1], x[:, 2], x[:, 3] = np.exp(2 * x[:, 1]), 0.1, x[:, 3] + 1e4
    x[:, 10:] = x[:, 10:] > np.linspace(1, 5, width - 10)
    ptr = np.append(0, sizes.cumsum())
    graphs = Graphs(x.astype(np.float32), np.zeros((2, 0), np.int64), ptr)
    return graphs, rng.dirichlet([1, 1], count).astype(np.float32)


def summary(graphs, scores):
    result = Summary()
    result.add(graphs, scores)
    return result


@pytest.mark.parametrize(("fitted", "seen"), [(40, 1000), (1000, 30), (300, 300)])
def test_traffic_like_the_fitted_data_raises_no_alarm(fitted, seen):
    for seed in range(15):
        result = drift(summary(*traffic(seed, fitted)), summary(*traffic(seed + 99, seen)))
        assert result.score < 0.05
        assert not result.drifted


@pytest.mark.parametrize("change", [lambda x: x + 1, lambda x: x * 10, lambda x: x * 0])
def test_a_moved_feature_is_named(change):
    graphs, scores = traffic(1, 500)
    graphs.x[:, 4] = change(graphs.x[:, 4])
    names = [f"f{index}" for index in range(200)]
    result = drift(summary(*traffic(0, 500)), summary(graphs, scores), names)
    assert result.drifted
    assert [signal.name for signal in result.signals] == ["f4"]


def test_larger_graphs_and_other_predictions_are_drift():
    fitted = summary(*traffic(0, 500))
    assert drift(fitted, summary(*traffic(1, 500, nodes=30))).signals[0].kind == "size"
    graphs, scores = traffic(1, 500)
    assert drift(fitted, summary(graphs, scores**8)).signals[0].kind == "score"


def test_a_few_items_are_not_judged():
    graphs, scores = traffic(1, 5)
    fitted = summary(*traffic(0, 500))
    assert drift(fitted, summary(replace(graphs, x=graphs.x + 50), scores)).score == 0
    assert drift(fitted, Summary()).items == 0


def test_summaries_of_single_requests_merge_to_that_of_the_batch():
    graphs, scores = traffic(0, 20)
    merged = Summary.from_bytes(Summary().to_bytes())
    for index in range(20):
        part = summary(graphs.take(np.array([index])), scores[index : index + 1])
        merged.merge(Summary.from_bytes(part.to_bytes()))
    assert merged.count == 20
    np.testing.assert_allclose(merged.sums, summary(graphs, scores).sums, rtol=1e-4)


@pytest.mark.parametrize("nodes", [None, np.arange(20) * 3])
def test_sparse_and_dense_features_summarize_alike(nodes):
    graphs, scores = traffic(0, 20)
    dense = replace(graphs, nodes=nodes)
    sparse = replace(dense, x=sp.csr_array(dense.x))
    np.testing.assert_allclose(summary(sparse, scores).sums, summary(dense, scores).sums, rtol=1e-4)
