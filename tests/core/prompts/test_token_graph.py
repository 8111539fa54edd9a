from dataclasses import replace

import pytest
import torch
from scipy import sparse

from core.engine import Batch
from core.prompts.token_graph import TokenGraph
from tests.support.builders import Stack, packed, random_graphs


def transcription(stack, tokens, graph):
    count, size = len(tokens), graph.num_nodes
    edges = graph.edge_index.t().tolist()
    for i, token in enumerate(tokens):
        others = [j for j in range(count) if j != i and (token @ tokens[j]).sigmoid() >= 0.3]
        edges += [[size + i, size + j] for j in others]
        edges += [[size + i, v] for v in range(size) if (token @ graph.x[v]).sigmoid() >= 0.8]
    logits = stack(torch.cat([graph.x, tokens]), torch.tensor(edges).t())
    return logits[:size]


@pytest.mark.parametrize("conv", ["gcn", "gat", "sage"])
@pytest.mark.parametrize("pool", ["mean", "none"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_logits_and_gradients_are_those_of_pyg_on_the_joined_graphs(conv, pool, is_sparse):
    stack, data = Stack(conv, pool=pool), random_graphs(6)
    prompt, graphs = TokenGraph(6, 5), packed(data)
    graphs = replace(graphs, x=sparse.csr_array(graphs.x)) if is_sparse else graphs

    logits = prompt(stack.frozen(), Batch.of(graphs, torch.device("cpu"))).logits

    expected = torch.cat([transcription(stack, prompt.tokens, graph) for graph in data])
    torch.testing.assert_close(logits, expected)
    gradients = [
        torch.autograd.grad(each.square().sum(), prompt.tokens) for each in (logits, expected)
    ]
    torch.testing.assert_close(*gradients)
