from functools import partial

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.loader import DataLoader

from tests.support.builders import packed, random_graphs
from ugprompt.errors import InputError
from ugprompt.npz import pack

X = torch.ones(2, 3)
EDGE = torch.tensor([[0], [1]])


def dataset(graphs):
    collated = InMemoryDataset()
    collated.data, collated.slices = InMemoryDataset.collate(graphs)
    return collated


@pytest.mark.parametrize(
    "container", [list, Batch.from_data_list, dataset, partial(DataLoader, batch_size=2)]
)
def test_every_pyg_container_packs_like_a_batch(container):
    graphs = random_graphs(5)
    for index, graph in enumerate(graphs):
        graph.edge_attr, graph.y = torch.rand(graph.num_edges, 2), torch.tensor(index)
    arrays, expected = pack(container(graphs)), Batch.from_data_list(graphs)
    for name in ("x", "edge_index", "edge_attr", "ptr", "y"):
        np.testing.assert_array_equal(arrays[name], expected[name])


def test_sparse_features_stay_sparse():
    x = packed(Data(x=torch.eye(3).to_sparse(), edge_index=EDGE)).x
    assert (x.nnz, x.toarray().tolist()) == (3, torch.eye(3).tolist())


def test_only_a_single_id_names_a_graph():
    assert packed(Data(x=X, id=7)).graph_ids == ["7"]
    assert packed(Data(x=X, id=torch.arange(2))).graph_ids is None


def test_a_graph_without_a_label_among_labelled_ones_is_unlabeled():
    assert pack([Data(x=X), Data(x=X.bfloat16(), y=1)])["y"].tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("first", "message"),
    [
        (Data(x=X, edge_index=EDGE + 1), r"graphs\[0\].edge_index names node 2"),
        (Data(x=X, edge_index=torch.zeros(3, 2)), "Transpose"),
        (Data(x=torch.ones(2, 4)), r"graphs\[1\].x has shape \[2, 3\]"),
        (Data(x=X, edge_index=EDGE, edge_attr=torch.ones(1)), r"graphs\[1\].edge_attr has 0"),
        (Data(edge_index=EDGE), "no node features"),
        (Data(x=X, batch=torch.arange(2)), "several graphs"),
        (Data(x=X, nodes=torch.tensor([[False, True], [False, False]])), r"mask of shape \[2, 2\]"),
        (HeteroData(), "heterogeneous"),
    ],
)
def test_what_packing_would_hide_is_refused(first, message):
    with pytest.raises(InputError, match=message):
        pack([first, Data(x=X, edge_index=EDGE)])
