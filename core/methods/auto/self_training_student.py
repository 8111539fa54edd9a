"""Fits class tokens to the model's own predictions, in closed form.

The predictions, smoothed over the graph, are pseudo-labels. Each class's centroid becomes a token,
and each node gets the tokens of the classes that it resembles. So features that the source never
tied to a class come to count, and the noise of single features counts less.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from core.engine import Aggregation, Batch, Features, FrozenModel
from core.methods.auto.self_training_centroids import Centroids, Rows, feature_scales
from ugprompt.prompts import ClassTokenPrompt

LEAST_CLASS_ITEMS = 5
ROUNDS = 2
SMOOTHING_STEPS = 10
SMOOTHING = 0.9  # the neighbours' part in each step
SHARPNESS = 1.5  # the deviation of the attention's logits
BALANCING_PASSES = 3
NEIGHBOURS = Aggregation("mean", one_loop=True)


class Trained(NamedTuple):
    prompt: ClassTokenPrompt
    attention: Tensor  # [nodes, tokens], as if each item had been left out of the training


class Student:
    """Learns from the items of one batch: its `nodes`, or else its graphs."""

    def __init__(self, model: FrozenModel, batch: Batch, seed: int) -> None:
        self.model, self.batch, self.nodes = model, replace(batch, nodes=None), batch.nodes
        self.x = self.model.features(batch)
        self.logits = self.model.run(self.batch, self.x).logits
        rows = _on_host(self.x if self.nodes is None else self.x.rows(self.nodes))
        scales = feature_scales(rows)
        if self.nodes is None:
            ptr = batch.ptr.cpu().numpy()
            weights = np.repeat(1 / np.diff(ptr), np.diff(ptr)).astype(np.float32)
            rows = sparse.csr_array((weights, np.arange(ptr[-1]), ptr)) @ rows
        self.centroids = Centroids(rows, scales, seed)

    @property
    def shares(self) -> Tensor:
        return self._of_items(self.logits).softmax(1).mean(0)

    @property
    def mean(self) -> Tensor:
        """Of each feature at the prompt site."""
        mean, offset = self._tensor(self.centroids.mean), self.x.offset
        return mean + offset if self.x.sparse and offset is not None else mean

    def taught(self, shares: Tensor) -> Tensor:
        """The classes that have enough items for a centroid."""
        return shares * len(self.centroids.lengths) >= LEAST_CLASS_ITEMS

    def train(self, shares: Tensor, strength: float) -> Trained:
        """A token is `strength` times as long as the way from the mean to its class's centroid.

        Predictions are held near `shares`, as self-training left alone feeds the largest class.
        """
        logits, base = self.logits, self._of_items(self.logits)
        spread = (base - base.mean(1, keepdim=True)).std().clamp_min(1e-6)
        taught = self.taught(shares)
        bias = shares.new_zeros(int(taught.sum()))
        for round_ in range(1, ROUNDS + 1):
            labels = self._pseudo_labels(logits, shares)[:, taught]
            centroids, keys, own = map(self._tensor, self.centroids.fit(labels.cpu().numpy()))
            tokens = strength * (centroids - centroids.mean(1, keepdim=True)).T
            scores, items = self._left_out(self.x.project(keys), own)
            gain = SHARPNESS / items.std(0).clamp_min(1e-12)
            centre = -items.mean(0) * gain
            for _ in range(BALANCING_PASSES if round_ == ROUNDS else 1):
                attention = (scores * gain + centre + bias).softmax(1)
                logits = self.model.run(self.batch, self.x.plus(attention, tokens)).logits
                # Attention moves the logits by about their spread; a whole step would overshoot.
                bias += _balancing_bias(self._of_items(logits), shares)[taught] / (2 * spread)
        prompt = ClassTokenPrompt(*keys.shape).to(self.model.device)
        prompt.load_state_dict({"keys": keys * gain, "bias": centre + bias, "tokens": tokens})
        return Trained(prompt, (scores * gain + centre + bias).softmax(1))

    def _pseudo_labels(self, logits: Tensor, shares: Tensor) -> Tensor:
        smoothed = start = logits.softmax(1)
        if self.nodes is not None:
            neighbours = self.batch.adjacency(NEIGHBOURS)
            for _ in range(SMOOTHING_STEPS):
                smoothed = start.lerp(neighbours @ smoothed, SMOOTHING)
        logits = self._of_items(smoothed).clamp_min(1e-9).log()
        return (logits + _balancing_bias(logits, shares)).softmax(1)

    def _left_out(self, scores: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        """The scores of nodes and of items, less what each item taught about itself."""
        if self.nodes is not None:
            scores[self.nodes] -= own
            return scores, scores[self.nodes]
        scores -= own[self.batch.batch]
        return scores, self.batch.membership @ scores / self.batch.ptr.diff()[:, None]

    def _of_items(self, rows: Tensor) -> Tensor:
        return rows if self.nodes is None else rows[self.nodes]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.model.device, torch.float32)


def _balancing_bias(logits: Tensor, shares: Tensor) -> Tensor:
    """What to add to the logits so that the mean scores are `shares` (Sinkhorn's iteration)."""
    bias, wanted = torch.zeros_like(shares), shares.clamp_min(1e-9)
    for _ in range(20):
        bias += (wanted / (logits + bias).softmax(1).mean(0).clamp_min(1e-9)).log()
    return bias - bias @ shares


def _on_host(x: Features) -> Rows:
    """Sparse features lose their offset, which centroids do not depend on."""
    if not x.sparse:
        return x.dense().cpu().numpy()
    pattern, values = x.base.pattern, x.base.values
    values = values if x.gain is None else values * x.gain[pattern.columns]
    parts = (part.cpu().numpy() for part in (values, pattern.columns, pattern.starts))
    return sparse.csr_array(tuple(parts), shape=x.shape)
