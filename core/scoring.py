"""Inference (UGPrompt, Algorithm 2): the prompt, then the frozen model, with no augmentation."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from core.engine import Batch, FrozenModel, Items, Output, items_of
from core.graphs import Graphs
from core.prompts import Adapter, InputPrompt
from core.prompts.applying import prompt_together, run_prompted
from core.units import check_unit, hops_of
from ugprompt.errors import InputError

Request = tuple[Adapter | None, Graphs]


@torch.no_grad()
def outputs(model: FrozenModel, adapter: Adapter | None, items: Items) -> Output:
    """The embedding and the logits of every item. The nodes' embeddings are not kept."""
    blocks = [run_prompted(model, adapter, batch)[1:] for batch in items.blocks()]
    embedding, logits = zip(*blocks, strict=True)
    all_logits = None if logits[0] is None else torch.cat(logits)
    return Output(torch.empty(0), torch.cat(embedding), all_logits)


def classes_of(model: FrozenModel, adapter: Adapter | None) -> tuple[list[str] | None, bool]:
    """The names of the scores' columns, and whether they are independent labels."""
    if adapter is not None and adapter.class_names is not None:
        return adapter.class_names, False
    return model.program.class_names, model.independent


def probabilities(model: FrozenModel, adapter: Adapter | None, logits: Tensor | None) -> Tensor:
    if logits is None:
        raise InputError("This model has no head, so only a few-shot prompt can give it classes.")
    _, independent = classes_of(model, adapter)
    return model.probabilities(logits) if independent else logits.softmax(1)


@torch.no_grad()
def score(
    model: FrozenModel, adapter: Adapter | None, graphs: Graphs, hops: int | None = None
) -> np.ndarray:
    """[items, classes]. A prompt that was trained on subgraphs brings its own `hops`."""
    hops = hops_of(adapter, hops)
    check_unit(model.program, adapter, graphs, hops)
    items = items_of(model, graphs, hops, adapter.margin if adapter else 0)
    logits = (run_prompted(model, adapter, batch).logits for batch in items.blocks())
    scores = torch.cat([probabilities(model, adapter, block) for block in logits])
    return _checked(scores.cpu().numpy())


def score_together(model: FrozenModel, requests: Sequence[Request]) -> list[np.ndarray]:
    """Scores small requests in one pass, each with its own prompt. Any of them may raise."""
    shared = [index for index, request in enumerate(requests) if _can_share(model, *request)]
    scores = dict(zip(shared, _one_pass(model, [requests[i] for i in shared]), strict=True))
    return [scores[i] if i in scores else score(model, *r) for i, r in enumerate(requests)]


def _can_share(model: FrozenModel, adapter: Adapter | None, graphs: Graphs) -> bool:
    whole_graphs = model.program.task == "graph" and graphs.nodes is None and graphs.pairs is None
    input_only = adapter is None or (isinstance(adapter, InputPrompt) and adapter.hops is None)
    return whole_graphs and input_only and isinstance(graphs.x, np.ndarray)


@torch.inference_mode()
def _one_pass(model: FrozenModel, requests: Sequence[Request]) -> list[np.ndarray]:
    if not requests:
        return []
    adapters, parts = zip(*requests, strict=True)
    batch = Batch.of(Graphs.concat(parts), model.device)
    sizes = [part.x.shape[0] for part in parts]
    x = prompt_together(adapters, model.features(batch), sizes)
    scores = _checked(probabilities(model, None, model.run(batch, x).logits).cpu().numpy())
    results, start = [], 0
    for part in parts:
        results.append(scores[start : (start := start + part.count)])
    return results


def _checked(scores: np.ndarray) -> np.ndarray:
    if not np.isfinite(scores).all():
        item = np.flatnonzero(~np.isfinite(scores).all(axis=1))[0]
        raise InputError(
            f"The model's output overflows on item {item}. Are its features on the right scale?",
            "scores_not_finite",
        )
    return scores
