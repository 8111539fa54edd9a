"""The heads against direct transcriptions, through PyG's own layers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch_geometric.data import Batch as PygBatch
from torch_geometric.nn import global_add_pool

from core.engine import Batch
from core.prompts.cluster_head import ClusterHead
from core.prompts.prototypes import LayerPrototypes, Prototypes
from core.scoring import score
from tests.support.builders import Stack, packed, random_graph, random_graphs
from ugprompt.errors import InputError

CPU = torch.device("cpu")


def randomized(head):
    for parameter in head.parameters():
        torch.nn.init.uniform_(parameter, 0.5, 1.5)
    return head


def node_embeddings(stack, graph, gains=(1, 1)):
    x = graph.x
    for conv, gain in zip(stack.convs, gains, strict=True):
        x = conv(x * gain, graph.edge_index).relu()
    return x


def check_similarities(head, stack, graphs, readouts):
    labels = torch.arange(len(readouts)) % 4 - 1
    model, batch = stack.frozen(), Batch.of(graphs, CPU)
    head.remember(head.embed(model, batch).embedding, labels)
    prototypes = torch.stack([readouts[labels == label].mean(0) for label in range(3)])
    expected = F.cosine_similarity(readouts[:, None], prototypes, dim=2) / 0.5
    torch.testing.assert_close(head(model, batch).logits, expected)


def test_graphprompt_reads_out_a_graph_as_the_sum_of_its_prompted_nodes():
    stack, data = Stack(pool="sum"), PygBatch.from_data_list(random_graphs(12))
    head = randomized(Prototypes("graphs", 12, 3, 0.5))
    readouts = global_add_pool(head.prompt * node_embeddings(stack, data), data.batch)
    check_similarities(head, stack, packed(data), readouts)


def test_graphprompt_reads_out_a_node_as_the_sum_over_its_subgraph():
    stack, graph = Stack(pool="none"), random_graph(20, 30)
    head = randomized(Prototypes("nodes", 12, 3, 0.5))
    prompted = head.prompt * node_embeddings(stack, graph)
    source, target = graph.edge_index
    check_similarities(head, stack, packed(graph), prompted.index_add(0, target, prompted[source]))


def test_graphprompt_plus_weighs_one_pass_for_each_prompt():
    stack, data = Stack(pool="sum"), PygBatch.from_data_list(random_graphs(12))
    head = randomized(LayerPrototypes("graphs", 12, 3, 0.5, [6, 16]))
    passes = [
        head.prompt * node_embeddings(stack, data),
        node_embeddings(stack, data, (head.layer_prompts[0], 1)),
        node_embeddings(stack, data, (1, head.layer_prompts[1])),
    ]
    nodes = sum(weight * each for weight, each in zip(head.weights, passes, strict=True))
    check_similarities(head, stack, packed(data), global_add_pool(nodes, data.batch))


def test_gppt_uses_the_classifier_of_the_nearest_centre():
    head = randomized(ClusterHead("nodes", 4, 3, 2))
    head.seen[:] = True
    head.centres[1] = 10
    embedding = torch.tensor([[9.0, 9, 9, 8], [1, 0, 2, 0]])
    expected = torch.stack([head.weights[1] @ embedding[0], head.weights[0] @ embedding[1]])
    torch.testing.assert_close(head.classify(embedding, None), expected)


def test_a_head_for_pairs_does_not_silently_score_nodes():
    graph, head = packed(random_graph(9, 12)), Prototypes("pairs", 12, 3, 1.0)
    model = Stack(pool="none").frozen()
    assert score(model, head, replace(graph, pairs=np.array([[0], [1]]))).shape == (1, 3)
    with pytest.raises(InputError, match="classifies pairs, not nodes"):
        score(model, head, graph)
