from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch
from scipy import sparse

from core.engine import FrozenModel
from core.profiles import check_profile, make_profile
from tests.support import modules
from tests.support.builders import Stack, packed, random_graphs
from ugprompt.errors import InputError
from ugprompt.local_profile import profile_module
from ugprompt.profile import Profile
from ugprompt.program.export import record


def reference(y=(0, 1, 2), count=30):
    return replace(packed(random_graphs(count)), y=np.resize(y, count))


def assert_same(got, expected, but=()):
    for name in vars(expected).keys() - set(but):
        np.testing.assert_allclose(vars(got)[name], vars(expected)[name], 1e-4, 1e-4, err_msg=name)


def test_a_class_mean_weighs_each_graph_the_same_and_survives_its_bytes():
    graphs = reference((0, 1, 2, -1, 1))
    profile = Profile.from_bytes(make_profile(Stack().frozen(), graphs).to_bytes())
    means = np.stack([part.mean(0) for part in np.split(graphs.x, graphs.ptr[1:-1])])
    assert profile.counts.tolist() == [6, 12, 6]
    np.testing.assert_allclose(profile.feature_mean[1], means[graphs.y == 1].mean(0), atol=1e-6)


def test_a_profile_does_not_grow_with_the_reference():
    small, large = (make_profile(Stack().frozen(), reference(count=n)) for n in (30, 300))
    assert len(small.to_bytes()) == len(large.to_bytes())


def test_a_tiny_class_does_not_give_its_graphs_away():
    """Its rows are those of an absent class: the summary of the whole source."""
    profile = make_profile(Stack().frozen(), reference([1] + [0] * 29))
    for rows in (profile.feature_mean, profile.quantiles, profile.embedding_mean):
        np.testing.assert_array_equal(rows[1], rows[2])


def test_sparse_and_dense_features_have_the_same_profile():
    graphs = reference()
    x = graphs.x * (np.abs(graphs.x) > [0, 0.3, 1, 1, 2, 9])
    x[:, 3] = x[:, 3] != 0
    got = make_profile(Stack().frozen(), replace(graphs, x=sparse.csr_array(x)))
    assert_same(got, make_profile(Stack().frozen(), replace(graphs, x=x)), but=["item_variance"])


@pytest.mark.parametrize("name", ["Tutorial", "AttentionOnNodes", "Weighted", "VirtualNode"])
def test_the_client_computes_the_profile_that_the_service_would(name):
    module = modules.build(name)
    graphs = modules.examples(module.kind, 20)
    model = FrozenModel(record(module, graphs))
    for index, graph in enumerate(graphs):
        graph.y = torch.full([graph.num_nodes if model.program.task == "node" else 1], index % 2)
    assert_same(profile_module(module, graphs), make_profile(model, packed(graphs)))


def test_the_clients_profile_holds_raw_features_where_the_model_has_a_scaler():
    graphs = random_graphs(20)
    for graph in graphs:
        graph.x, graph.y = graph.x.round().relu(), torch.tensor([0])
    raw, scaler = packed(graphs), {"mean": [0.3] * 6, "scale": [0.7] * 6}
    for graph in graphs:
        graph.x = (graph.x - 0.3) / 0.7
    model = FrozenModel(record(Stack(), graphs, scaler=scaler))
    assert_same(profile_module(Stack(), graphs, scaler=scaler), make_profile(model, raw))
    with pytest.raises(InputError, match="not made with this model's scaler"):
        check_profile(profile_module(Stack(), graphs), model.program)


def test_the_client_refuses_graph_labels_for_a_node_model():
    graphs = random_graphs(20)
    for graph in graphs:
        graph.y = torch.tensor([0])
    with pytest.raises(InputError, match="but 20 labels"):
        profile_module(Stack(pool="none"), graphs)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "no labels"),
        (np.resize([0, 3], 30), "class 3, but the model has 3"),
        (np.array([0, 1] + [-1] * 28), "at least 5"),
        (np.zeros(7, np.int64), "30 items, but 7 labels"),
        (np.resize(np.eye(3, dtype=np.int64), (30, 3)), "not one-hot"),
    ],
)
def test_unusable_labels_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        make_profile(Stack().frozen(), replace(reference(), y=y))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": np.array([2])}, "format 1"),
        ({"more": np.zeros(1)}, "format 1"),
        ({"high": np.zeros(5, np.float32)}, "high must be"),
        ({"low": np.full(6, np.nan, np.float32)}, "low must be finite"),
        ({"counts": np.float32([9, -1, 9])}, "must not be negative"),
        ({"counts": np.zeros(3, np.float32)}, "at least 5"),
    ],
)
def test_a_damaged_profile_is_refused(change, message):
    arrays = safetensors.numpy.load(make_profile(Stack().frozen(), reference()).to_bytes())
    with pytest.raises(InputError, match=message):
        Profile.from_bytes(safetensors.numpy.save(arrays | change))


def test_named_labels_that_lack_a_class_are_not_renumbered():
    with pytest.raises(InputError, match="the model has 3 classes"):
        make_profile(Stack().frozen(), replace(reference((0, 1)), class_names=["2", "3"]))


def test_other_bytes_are_refused():
    with pytest.raises(InputError, match="not a profile"):
        Profile.from_bytes(b"PK\x03\x04 an archive")


@pytest.mark.parametrize(("other", "message"), [({"features": 4}, "6 f"), ({"classes": 2}, "3 c")])
def test_another_models_profile_is_refused(other, message):
    profile = make_profile(Stack().frozen(), reference())
    with pytest.raises(InputError, match=message):
        check_profile(profile, Stack(**other).frozen().program)
