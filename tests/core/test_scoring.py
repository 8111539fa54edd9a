from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from core.prompts import Identity, TokenPrompt
from core.scoring import score, score_together
from tests.support.builders import Stack, packed, random_graphs
from ugprompt.errors import InputError
from ugprompt.prompts import FeatureMap


@pytest.mark.parametrize("pool", ["mean", "none"])
def test_requests_with_different_prompts_score_together_as_they_do_alone(pool, device):
    model = Stack(pool=pool).frozen(device)
    prompts = [TokenPrompt(6, count).to(device) for count in (3, 3, 5, 3)]
    adapters = [prompts[0], None, prompts[1], Identity(), *prompts]
    parts = [packed(random_graphs(3 + seed, seed=seed)) for seed in range(len(adapters))]
    parts[2] = replace(parts[2], x=csr_array(parts[2].x))
    requests = list(zip(adapters, parts, strict=True))

    for together, request in zip(score_together(model, requests), requests, strict=True):
        np.testing.assert_allclose(together, score(model, *request), atol=1e-6)


def feature_map(curves):
    prompt = FeatureMap(6, curves, 3)
    for values in (prompt.gain, prompt.offset, prompt.corrections):
        values.normal_()
    prompt.knots += torch.arange(3)
    return prompt


@pytest.mark.parametrize(
    "make",
    [
        lambda _: TokenPrompt(6, 20),
        lambda turn: TokenPrompt(6, 1 + turn),
        lambda _: feature_map(0),
        lambda turn: feature_map(turn % 2),
    ],
    ids=["tokens", "other counts", "lines", "curves"],
)
def test_prompts_of_one_kind_score_together_as_they_do_alone(make, device):
    model = Stack().frozen(device)
    parts = [packed(random_graphs(1 + turn, seed=turn)) for turn in range(5)]
    requests = [(make(turn).to(device), part) for turn, part in enumerate(parts)]

    for together, request in zip(score_together(model, requests), requests, strict=True):
        np.testing.assert_allclose(together, score(model, *request), atol=1e-6)


def test_scores_that_overflow_are_an_error_that_names_the_item():
    graphs = packed(random_graphs(4))
    graphs.x[graphs.ptr[3] :] = 3e38
    with pytest.raises(InputError, match="overflows on item 3"):
        score(Stack("graphconv", pool="sum").frozen(), None, graphs)
