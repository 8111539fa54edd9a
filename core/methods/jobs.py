"""Runs a job, from checked inputs to what is stored."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch

from core.engine import FrozenModel, items_of
from core.graphs import Graphs
from core.methods import METHODS
from core.methods.config import JobConfig
from core.methods.task import Monitor, Pretraining, Result, Task
from core.prompts import Adapter
from core.reports.audit import Changes
from core.reports.build import build_report
from core.reports.traffic import Summary
from ugprompt.profile import Profile
from ugprompt.program.files import ModelFile
from ugprompt.report import Level, Report

THREAD_BYTES = 2**28  # of a step's activations, for each thread beyond the first


@dataclass
class Outcome:
    adapter: Adapter
    report: Report
    changes: Changes | None  # the predictions that it changed, for an audit
    fitted: Summary | None  # the data that it was fitted on, to tell when traffic drifts


def make_task(
    config: JobConfig,
    model: FrozenModel,
    graphs: Graphs,
    profile: Profile | None = None,
    monitor: Monitor | None = None,
) -> Task:
    """Also seeds torch, so that a task trains the same each time."""
    torch.manual_seed(config.seed)
    unlabeled = replace(graphs, y=None, class_names=None)
    items = items_of(model, unlabeled, config.hops, METHODS[config.method].margin)
    task = Task(model, unlabeled, items, profile=profile, seed=config.seed)
    task.monitor = monitor or task.monitor
    if config.sees_labels():
        task.labels = torch.from_numpy(graphs.y).to(model.device)
        task.class_names = graphs.class_names
    if config.class_prior is not None:
        task.class_prior = np.array(config.class_prior) / sum(config.class_prior)
    return task


def run_job(
    config: JobConfig,
    model: FrozenModel,
    graphs: Graphs,
    profile: Profile | None = None,
    monitor: Monitor | None = None,
) -> Outcome:
    task = make_task(config, model, graphs, profile, monitor)
    with _threads_for(task):
        return _outcome(config, task, METHODS[config.method].train(task, config.settings()))


@contextmanager
def _threads_for(task: Task) -> Iterator[None]:
    """Small operations run slower when they are split between threads."""
    threads, items = torch.get_num_threads(), task.items
    step_nodes = task.graphs.x.shape[0] * min(1, items.batch_size / len(items))
    torch.set_num_threads(min(threads, 1 + int(step_nodes * task.model.node_bytes / THREAD_BYTES)))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _outcome(config: JobConfig, task: Task, result: Result) -> Outcome:
    model = task.model
    adapter = result.adapter.to(model.device).eval().requires_grad_(False)
    adapter.hops = config.hops
    report, changes, fitted = build_report(
        model,
        adapter,
        task.graphs,
        task.items,
        method=config.method,
        level=_level(task),
        reason=result.reason,
        candidates=result.candidates,
        curves=task.curves,
        profile=task.profile,
    )
    return Outcome(adapter, report, changes, fitted)


def run_pretraining(
    config: JobConfig, graphs: Graphs, device: torch.device, monitor: Monitor | None = None
) -> ModelFile:
    pretraining = config.way()
    assert isinstance(pretraining, Pretraining)
    torch.manual_seed(config.seed)
    unlabeled = replace(graphs, y=None, class_names=None)
    return pretraining.train(unlabeled, config.settings(), device, monitor or Monitor())


def _level(task: Task) -> Level:
    if task.labels is not None:
        return "labels"
    if task.profile is not None:
        return "reference"
    return "blind" if task.class_prior is None else "prior"
