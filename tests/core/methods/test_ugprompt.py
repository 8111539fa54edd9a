"""Method `ugprompt` beside a slow transcription of the paper, one graph at a time."""

import copy
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from core.engine import Features
from core.methods import loop, objective, views
from core.methods.config import JobConfig
from core.methods.jobs import make_task, run_job
from core.methods.task import Monitor
from core.methods.ugprompt import UGPromptSettings, fit_prompt
from core.prompts import TokenPrompt
from tests.support.builders import Stack, packed, random_graphs
from ugprompt.errors import InputError


def fixed_mask(x, rate):
    """Stands in for the random mask, so that both sides see the same views."""
    return x * ((x.abs() * 64).frac() >= rate)


def transcription(stack, graphs, labels, tokens, discriminator, settings, schedule):
    """Algorithm 1. Returns each loss's mean by epoch, and trains `tokens`."""
    tau, curves, remembered = settings.threshold, defaultdict(list), {}
    step = torch.optim.Adam([tokens], settings.learning_rate, weight_decay=settings.weight_decay)
    discriminator_step = torch.optim.Adam(discriminator.parameters(), settings.learning_rate)

    def prompted(x):  # Eq. 1
        rows = []
        for x_i in x:
            weights = (tokens @ x_i).exp()
            rows.append(x_i + (weights[:, None] / weights.sum() * tokens).sum(0))
        return torch.stack(rows)

    def threshold(label):
        counts = [list(remembered.values()).count(c) for c in range(3)]
        share = counts[label] / max(*counts, len(graphs) - len(remembered))
        return tau * share if settings.class_wise_threshold else tau

    def d(z):
        return discriminator(z).sigmoid().squeeze()

    for order in schedule.orders():
        epoch = defaultdict(list)
        for batch in np.split(order, range(settings.batch_size, len(order), settings.batch_size)):
            z_a, z_p = {}, {}
            for i in batch:
                x, edges = graphs[i].x, graphs[i].edge_index
                z_a[i] = stack.embed(fixed_mask(x, settings.weak_mask), edges)[0]
                z_p[i] = stack.embed(prompted(fixed_mask(x, settings.strong_mask)), edges)[0]
            both = sum(d(z_a[i]).log() + (1 - d(z_p[i].detach())).log() for i in batch)
            losses = {"discriminator": -both / (2 * len(batch))}  # Eq. 5
            discriminator_step.zero_grad()
            losses["discriminator"].backward()
            discriminator_step.step()

            weak = {i: stack.head(z_a[i]).softmax(0) for i in batch}  # Eq. 2
            strong = {i: stack.head(z_p[i]).softmax(0) for i in batch}
            sure = [i for i in batch if weak[i].max() > threshold(weak[i].argmax())]
            remembered |= {i: int(weak[i].argmax()) for i in batch if weak[i].max() >= tau}
            total = sum((-strong[i][weak[i].argmax()].log() for i in sure), torch.zeros(()))
            if labels is not None:  # Eq. 8
                known = sum(-strong[i][labels[i]].log() for i in batch if labels[i] >= 0)
                total = known + settings.unlabeled_weight * total
            losses["consistency"] = total / len(batch)  # Eq. 3
            q = sum(strong.values()) / len(batch)
            losses["diversity"] = (q * q.log()).sum()  # Eq. 4
            losses["adversarial"] = -sum(d(z_p[i]).log() for i in batch) / len(batch)  # Eq. 6
            losses["total"] = (  # Eq. 7
                losses["consistency"]
                + settings.diversity_weight * losses["diversity"]
                + settings.adversarial_weight * losses["adversarial"]
            )
            step.zero_grad()
            losses["total"].backward()
            step.step()
            for name, loss in losses.items():
                epoch[name].append(loss.item())
        for name, values in epoch.items():
            curves[name].append(float(np.mean(values)))
    return dict(curves)


@pytest.mark.parametrize(
    ("conv", "pool", "class_wise", "labelled"),
    [
        ("gcn", "mean", False, False),
        ("gat", "mean", True, False),
        ("gin", "sum", False, True),
        ("sage", "max", True, True),
    ],
)
@pytest.mark.usefixtures("threads")
def test_every_loss_and_every_update_follow_the_equations(
    conv, pool, class_wise, labelled, device, monkeypatch
):
    monkeypatch.setattr(views, "masked", lambda x, rate, _: Features(fixed_mask(x.dense(), rate)))
    stack, graphs = Stack(conv, "batch", pool), random_graphs(14)
    stack.head.weight.mul_(2)
    confidence = torch.cat([stack(g.x, g.edge_index).softmax(1).amax(1) for g in graphs])
    # Adam ignores a gradient's scale, but not its size beside the weight decay.
    settings = UGPromptSettings(
        epochs=5,
        batch_size=6,
        learning_rate=0.01,
        weight_decay=0.05,
        threshold=confidence.median().item() - 0.001,
        class_wise_threshold=class_wise,
        diversity_weight=0.7,
        unlabeled_weight=0.4,
    )
    labels = np.arange(14) % 4 - 1
    config = JobConfig(method="ugprompt", use_labels=labelled)
    task = make_task(config, stack.frozen(device), replace(packed(graphs), y=labels))
    prompt = TokenPrompt(6, 3)
    tokens = copy.deepcopy(prompt.tokens)
    with torch.random.fork_rng(devices=[]):
        discriminator = objective.Objective(12, 0.01, 1, 1, torch.device("cpu")).discriminator

    fit_prompt(task, settings, prompt)

    schedule = loop.Schedule(np.arange(14), 5, 6, task.seed)
    known = labels if labelled else None
    curves = transcription(stack, graphs, known, tokens, discriminator, settings, schedule)
    assert min(curves["consistency"]) > 0
    assert_close(task.curves, curves, atol=2e-4, rtol=2e-4)
    assert_close(prompt.tokens.cpu(), tokens, atol=2e-4, rtol=2e-4)


class Recorder(Monitor):
    def __init__(self, state=None):
        self.state, self.saved, self.steps = state, [], []

    def progress(self, step, steps, losses):
        self.steps.append((step, steps))

    def save(self, state):
        self.saved.append(state)

    def restore(self):
        return self.state


def job(device="cpu", monitor=None, **settings):
    settings = {"epochs": 6, "batch_size": 4, "class_wise_threshold": True} | settings
    config = JobConfig(method="ugprompt", hyperparameters=settings)
    return run_job(config, Stack().frozen(device), packed(random_graphs(10)), None, monitor)


@pytest.mark.parametrize("augmentation", ["features", "edges"])
def test_a_resumed_job_ends_as_if_it_had_never_stopped(augmentation, device, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    whole = job(device, first := Recorder(), augmentation=augmentation)
    resumed = job(device, second := Recorder(first.saved[2]), augmentation=augmentation)

    assert (first.steps[0], first.steps[-1]) == ((1, 18), (18, 18))
    assert (second.steps[0], second.steps[-1]) == ((10, 18), (18, 18))
    assert_close(resumed.adapter.tokens, whole.adapter.tokens, atol=0, rtol=0)
    assert resumed.report == whole.report


def test_a_loss_that_is_not_finite_fails_the_job():
    graphs = packed(random_graphs(10))
    graphs.x[:] = 3e38
    with pytest.raises(InputError, match="no longer finite"):
        run_job(JobConfig(method="ugprompt"), Stack().frozen(), graphs)
