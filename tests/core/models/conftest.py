import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch_geometric.data import Batch

from core.engine import FrozenModel
from core.models import Architecture, conform, load_model
from core.scoring import score
from tests.support.builders import packed, random_graph, random_graphs
from ugprompt.npz import pack


@pytest.fixture
def upload(tmp_path):
    """Loads weights, as safetensors or through `save`, with a probe if given the module."""

    def load(saved, architecture=None, *, probe=None, save=None, preprocessing=None):
        path = tmp_path / "checkpoint"
        if save:
            save(saved, path)
        else:
            save_file({key: value.contiguous().clone() for key, value in saved.items()}, path)
        probe_path = None
        if probe:
            torch.manual_seed(3)
            graphs = [random_graph(nodes, 2 * nodes) for nodes in (5, 11, 8)]
            np.savez(
                probe_path := tmp_path / "probe.npz", **pack(graphs), logits=run(probe, graphs)
            )
        architecture = architecture and Architecture(**architecture)
        return load_model(path, architecture, probe_path, preprocessing)

    return load


def run(module, graphs):
    batch = Batch.from_data_list(graphs)
    return module(batch.x, batch.edge_index, batch.batch).detach()


@pytest.fixture
def assert_scores():
    def check(file, module, ending=lambda logits: logits.softmax(1), atol=1e-5):
        graphs = random_graphs(8)
        scores = score(FrozenModel(file), None, conform(file.program, packed(graphs)))
        np.testing.assert_allclose(scores, ending(run(module, graphs)), atol=atol)

    return check
