"""A pass for training tokens beside PyG's."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch.testing import assert_close
from torch_geometric.data import Batch as PygBatch

from core.engine import items_of
from core.methods.passes import prompted_pass
from core.prompts import TokenPrompt
from tests.support.builders import CONVS, Stack, packed, random_graphs


@pytest.mark.parametrize("conv", CONVS)
@pytest.mark.parametrize(
    ("features", "sparse", "pool", "classes", "count"),
    [
        (6, False, "mean", 3, 20),
        (40, False, "max", 1, 1),
        (40, True, "sum", 3, 70),
        (9, True, "none", 2, 5),
    ],
)
@pytest.mark.parametrize("line", [True, False])
def test_a_pass_gives_pygs_outputs_and_gradient(
    conv, features, sparse, pool, classes, count, line, monkeypatch
):
    stack, graphs = Stack(conv, "batch", pool, features, classes), random_graphs(12, features)
    for graph in graphs:
        graph.x = graph.x.relu()
    data, model, chosen = packed(graphs), stack.frozen(), np.array([7, 0, 11, 1, 7])
    batch = items_of(model, replace(data, x=csr_array(data.x)) if sparse else data).batch(chosen)
    of_nodes, prompt = pool == "none", TokenPrompt(features, count)
    pyg = PygBatch.from_data_list(graphs if of_nodes else [graphs[i] for i in chosen])
    x = pyg.x + (pyg.x @ prompt.tokens.T).softmax(1) @ prompt.tokens
    embedding = stack.embed(x, pyg.edge_index, pyg.batch)[chosen if of_nodes else ...]
    theirs = embedding, F.pad(stack.head(embedding), (int(classes == 1), 0))
    upstream = [torch.randn_like(out) for out in theirs]
    expected = torch.autograd.grad(theirs, prompt.tokens, upstream)
    if line:
        monkeypatch.delattr(torch.autograd, "grad")
    else:
        model.line = None

    ours = prompted_pass(model, prompt, batch, model.features(batch))

    assert_close(ours[:2], theirs, atol=1e-4, rtol=1e-4)
    assert_close(ours.backward(*upstream), expected, atol=1e-3, rtol=1e-4)
