"""Runs trials in parallel, and keeps their figures in one file so that a rerun resumes."""

import hashlib
import json
import multiprocessing
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.progress import track

Figures = dict[str, float]


@dataclass(frozen=True)
class Workspace:
    data: Path
    out: Path
    device: str = "cpu"

    def model_path(self, trial: "Trial") -> Path:
        """Where the model that `trial` trains is kept, for the trials that start from it."""
        return self.out / "models" / f"{hashlib.sha256(trial.key.encode()).hexdigest()}.safetensors"


@dataclass(frozen=True)
class Trial(ABC):
    """One method with one choice of settings, on one random draw of a data set."""

    dataset: str
    seed: int
    method: str
    settings: dict[str, Any]

    @property
    def key(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @abstractmethod
    def run(self, workspace: Workspace) -> Figures:
        """A figure NAME is measured on the test items, `validation_NAME` on the validation
        items, and `base_NAME`, if there is one, on the test items before adaptation."""

    @abstractmethod
    def prerequisite(self) -> "Trial":
        """The trial that trains the model which this one starts from."""


def read_results(out: Path) -> dict[str, Figures]:
    path = out / "results.jsonl"
    records = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return {json.dumps(record["trial"], sort_keys=True): record["figures"] for record in records}


def _run_and_record(trial: Trial, workspace: Workspace) -> None:
    start = time.perf_counter()
    figures = trial.run(workspace) | {"seconds": time.perf_counter() - start}
    record = {"format": 1, "trial": asdict(trial), "device": workspace.device, "figures": figures}
    # One appended line a trial: processes share the file, and an interruption loses no other.
    with (workspace.out / "results.jsonl").open("a") as file:
        file.write(json.dumps(record) + "\n")


def _pool(workers: int) -> Executor:
    if workers == 1:
        return ThreadPoolExecutor(1)
    # Spawned, because CUDA does not survive a fork.
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(workers, context, torch.set_num_threads, (1,))


def run_trials(trials: Iterable[Trial], workspace: Workspace, workers: int) -> int:
    """Runs those that have no result yet, in order. Returns how many failed."""
    (workspace.out / "models").mkdir(parents=True, exist_ok=True)
    done = read_results(workspace.out)
    pending = {trial.key: trial for trial in trials if trial.key not in done}
    models = (trial.prerequisite() for trial in pending.values())
    first = {trial.key: trial for trial in models if not workspace.model_path(trial).exists()}
    rest = [trial for key, trial in pending.items() if key not in first]
    console, failures = Console(stderr=True), 0
    pool = _pool(workers)
    try:
        for name, stage in [("Models", first.values()), ("Methods", rest)]:
            futures = {pool.submit(_run_and_record, trial, workspace): trial for trial in stage}
            for future in track(as_completed(futures), name, len(futures), console=console):
                if error := future.exception():
                    failures += 1
                    console.print(f"{futures[future].key} failed: {error!r}", markup=False)
    finally:
        pool.shutdown(cancel_futures=True)
    return failures
