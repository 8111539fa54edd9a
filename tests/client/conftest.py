import uuid

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch_geometric.data import Batch

from tests.support.builders import Stack, random_graphs


@pytest.fixture(scope="module")
def source():
    """Graphs whose features tell their class."""
    graphs = random_graphs(240)
    for index, graph in enumerate(graphs):
        graph.y = torch.tensor([index % 3])
        graph.x[:, index % 3] += 4
    return graphs


@pytest.fixture(scope="module")
def module(source):
    module, batch = Stack("sage").requires_grad_(), Batch.from_data_list(source)
    optimizer = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(20):
        optimizer.zero_grad()
        cross_entropy(module(batch.x, batch.edge_index, batch.batch), batch.y).backward()
        optimizer.step()
    return module.requires_grad_(False)


@pytest.fixture(scope="module")
def shifted(source):
    graphs = [graph.clone() for graph in source]
    for graph in graphs:
        graph.x[:, 0] += 20
    return graphs


@pytest.fixture(scope="module")
def model(client, module, source):
    return client.add_model(module, source[:8])


@pytest.fixture(scope="module")
def job(client, model, source, shifted):
    return client.adapt(model, shifted, reference=source)


@pytest.fixture
def name():
    """The service is shared, so names must not repeat."""
    return f"name-{uuid.uuid4().hex[:8]}"
