import asyncio

import numpy as np
import torch

from app.serving import batcher
from core.prompts import TokenPrompt
from core.scoring import score
from tests.support.builders import Stack, packed, random_graphs
from ugprompt.errors import InputError


def together(requests):
    async def gather():
        queue = batcher.Batcher()
        return await asyncio.gather(*(queue.score(*r) for r in requests), return_exceptions=True)

    return asyncio.run(gather())


def test_waiting_requests_share_one_pass_a_model_whatever_their_prompts(monkeypatch):
    models, sizes = [Stack(seed=seed).frozen() for seed in range(2)], []
    prompts = [None, TokenPrompt(6, 3), TokenPrompt(6, 5)]
    requests = [
        (models[n % 2], prompts[n % 3], packed(random_graphs(n + 1, seed=n))) for n in range(6)
    ]
    one_pass = batcher.score_together
    monkeypatch.setattr(
        batcher, "score_together", lambda m, batch: sizes.append(len(batch)) or one_pass(m, batch)
    )
    for request, scores in zip(requests, together(requests), strict=True):
        np.testing.assert_allclose(scores, score(*request), atol=1e-6)
    assert sizes == [3, 3]


def test_a_bad_request_does_not_change_its_batch_mates():
    model, graphs = Stack(conv="gin", pool="sum").frozen(), random_graphs(9)
    graphs[4].x = torch.full_like(graphs[4].x, 3e38)
    requests = [(model, None, packed([graph])) for graph in graphs]
    results = together(requests)
    assert isinstance(results.pop(4), InputError)
    for request, scores in zip(requests[:4] + requests[5:], results, strict=True):
        np.testing.assert_allclose(scores, score(*request), atol=1e-6)
