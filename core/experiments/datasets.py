"""The papers' public data sets, from a folder or through PyG's download."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from torch_geometric import datasets
from torch_geometric.io import read_tu_data

from core.graphs import Graphs, read_npz

NODE_SETS = ("Cora", "CiteSeer", "PubMed", "Flickr")


@cache
def load(name: str, folder: Path) -> Graphs:
    """Finds a TUDataset's text files, or NAME.npz, anywhere under `folder`; else downloads there.

    A TUDataset's features are its node attributes, then its one-hot node label.
    """
    return _node_set(name, folder) if name in NODE_SETS else _graph_set(name, folder)


def _graph_set(name: str, folder: Path) -> Graphs:
    found = next(folder.rglob(f"{name}_A.txt"), None)
    raw = found.parent if found else datasets.TUDataset(str(folder), name).raw_dir
    data, slices, _ = read_tu_data(str(raw), name)
    ptr = slices["x"].numpy()
    # PyG numbers the nodes of each graph from 0.
    offsets = np.repeat(ptr[:-1], np.diff(slices["edge_index"].numpy()))
    return Graphs(data.x.float().numpy(), data.edge_index.numpy() + offsets, ptr, y=data.y.numpy())


def _node_set(name: str, folder: Path) -> Graphs:
    if found := next(folder.rglob(f"{name}.npz"), None):
        graph = read_npz(found)
    else:
        root = str(folder / name)
        data = (datasets.Flickr(root) if name == "Flickr" else datasets.Planetoid(root, name))[0]
        ptr = np.array([0, data.num_nodes])
        graph = Graphs(data.x.numpy(), data.edge_index.numpy(), ptr, y=data.y.numpy())
    return replace(graph, nodes=np.arange(graph.x.shape[0]))
