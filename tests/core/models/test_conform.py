from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from core.graphs.edges import add_reverse_edges
from core.models import Preprocessing, conform
from tests.support.builders import Stack, packed, random_graphs
from ugprompt.errors import InputError

NAMES = ["mass", "charge", "c", "n", "o", "s"]


def program(conv="gcn", **fields):
    return Stack(conv).frozen().program.model_copy(update=fields)


@pytest.fixture
def graphs():
    return packed(random_graphs(4))


def test_graphs_that_fit_are_not_copied(graphs):
    assert conform(program(), graphs) is graphs


def test_the_wrong_width_is_refused_with_both():
    with pytest.raises(InputError, match=r"has 4 features.*takes 6"):
        conform(program(), packed(random_graphs(3, features=4)))


def test_columns_are_matched_by_name(graphs):
    shuffled = replace(
        graphs,
        x=np.hstack([graphs.x[:, ::-1], graphs.x[:, :1]]),
        feature_names=["S", "o", "n", "c", "Charge", "mass", "unused"],
    )
    np.testing.assert_array_equal(conform(program(feature_names=NAMES), shuffled).x, graphs.x)
    with pytest.raises(InputError, match=r"takes the features \['mass'\]"):
        conform(program(feature_names=NAMES), replace(graphs, feature_names=["m", *NAMES[1:]]))


def test_labels_are_matched_by_name(graphs):
    labelled = replace(graphs, y=np.array([0, 1, -1, 1]), class_names=["high", "low"])
    fitted = conform(program(class_names=["low", "middle", "high"]), labelled)
    assert fitted.y.tolist() == [2, 0, -1, 0]


def test_a_negative_weight_is_refused_only_for_a_gcn(graphs):
    weights = np.ones(graphs.edge_index.shape[1], np.float32)
    weights[graphs.edge_ptr[3] + 1] = -2
    weighted = replace(graphs, edge_weight=weights)
    with pytest.raises(InputError, match=r"graphs\[3\].edge_weight\[1\] is -2"):
        conform(program(), weighted)
    assert conform(program("graphconv"), weighted).edge_weight is weights
    assert conform(program("sage"), weighted).edge_weight is None


@pytest.mark.parametrize("needs", [{"edge_features": 2}, {"edge_weight": "required"}])
def test_edge_values_are_needed_unless_there_are_no_edges(needs, graphs):
    with pytest.raises(InputError, match="edge_"):
        conform(program(**needs), graphs)
    fitted = conform(program(**needs), graphs.take([0, 1]))
    assert len(fitted.edge_weight if fitted.edge_attr is None else fitted.edge_attr) == 0


@pytest.mark.parametrize("code", [-1, 0.5, 4])
def test_a_code_outside_its_table_is_refused_with_its_place(code, graphs):
    coded = program(categories={"x": [None, 4, None, None, None, None]})
    graphs.x[:, 1] = 3
    assert conform(coded, graphs) is graphs
    graphs.x[graphs.ptr[1] + 2, 1] = code
    with pytest.raises(InputError, match=r"graphs\[1\].x\[2\]\[1\].*0 to 3"):
        conform(coded, graphs)


def test_edges_listed_once_are_refused_for_an_undirected_model():
    ring = Data(x=torch.ones(3, 6), edge_index=torch.tensor([[0, 1, 2, 2], [1, 2, 0, 2]]))
    directed = Data(x=torch.ones(3, 6), edge_index=torch.tensor([[0, 1, 1], [1, 0, 2]]))
    with pytest.raises(InputError, match=r"graphs\[1\].*add_reverse_edges"):
        conform(program(undirected=True), packed([directed, ring]))
    conform(program(undirected=True), add_reverse_edges(packed([ring])))
    conform(program(), packed([ring]))


def test_preprocessing_stays_with_the_model(upload, assert_scores):
    module = Stack()
    given = Preprocessing(scaler={"mean": [1] * 6, "scale": [4] * 6}, feature_names=NAMES)
    file = upload(module.state_dict(), module.architecture, preprocessing=given)
    assert file.program.feature_names == NAMES
    assert_scores(file, lambda x, *rest: module((x - 1) / 4, *rest))


@pytest.mark.parametrize(
    "given",
    [{"scaler": {"mean": [], "scale": []}}, {"feature_names": ["a"] * 6}, {"class_names": ["a"]}],
)
def test_preprocessing_that_does_not_fit_is_refused(given, upload):
    with pytest.raises(InputError, match=next(iter(given))):
        upload(Stack().state_dict(), Stack().architecture, preprocessing=Preprocessing(**given))
