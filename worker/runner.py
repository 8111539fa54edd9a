"""Runs a claimed job inside the trainer: load, compute, store, commit."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from core.engine import FrozenModel, unit_of
from core.graphs import Graphs
from core.methods.config import JobConfig
from core.methods.jobs import run_job, run_pretraining
from core.models import conform
from core.prompts import Adapter, save_adapter
from core.reports.tables import write_scores
from core.scoring import classes_of, score
from core.store import queue
from core.store.blobs import DamagedBlobError
from core.store.store import Store
from core.store.tables import Dataset, Job, Kind, Model, Profile, Prompt, Stored, new_id
from core.units import hops_of
from ugprompt.errors import InputError
from ugprompt.profile import Profile as SourceProfile
from worker import artifacts
from worker.messages import CRASHED, Failure
from worker.monitor import JobMonitor, StoppedError

logger = logging.getLogger(__name__)
CACHED_MODELS = 4

#: Stores a job's results and marks it succeeded. It may be called again after an outage.
Commit = Callable[[], bool]


@dataclass(frozen=True)
class Inputs:
    graphs: Graphs
    model: FrozenModel
    profile: SourceProfile | None
    adapter: Adapter | None


class Runner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._device = artifacts.pick_device(store.settings)
        torch.empty(1, device=self._device)  # a trainer without its device must take no job
        self._model = lru_cache(CACHED_MODELS)(self._load_model)

    def run(self, job: Job, monitor: JobMonitor) -> Failure | None:
        kinds: dict[Kind, Callable[[Job, JobMonitor], Commit]] = {
            "adapt": self._adapt,
            "pretrain": self._pretrain,
            "score": self._score,
        }
        try:
            if monitor.patiently(kinds[job.kind](job, monitor)):
                logger.info("Job succeeded")
        except StoppedError:
            logger.info("Job stopped")
        except InputError as error:
            return Failure(error.code, str(error))
        except DamagedBlobError as error:
            return Failure("damaged_file", str(error))
        except Exception as error:
            if _is_out_of_memory(error):
                self._model.cache_clear()
                advice = "Lower batch_size, send fewer graphs, or use a larger worker."
                return Failure("out_of_memory", f"The job ran out of memory. {advice}")
            logger.exception("Job crashed")
            message = f"The job met an unexpected {type(error).__name__}. See the worker's log."
            return Failure(CRASHED, message)
        return None

    def _adapt(self, job: Job, monitor: JobMonitor) -> Commit:
        inputs, config = monitor.patiently(lambda: self._inputs(job)), _config(job)
        outcome = run_job(config, inputs.model, inputs.graphs, inputs.profile, monitor)
        report = outcome.report.model_dump(mode="json")
        extras = {"changes_blob": outcome.changes, "fitted_blob": outcome.fitted}
        files = {column: part.to_bytes() for column, part in extras.items() if part is not None}

        def commit() -> bool:
            with artifacts.scratch_file(self._store) as path:
                save_adapter(outcome.adapter, path)
                blob, *others = self._store.blobs.put_all([path, *files.values()])
            prompt = Prompt(
                id=new_id("prompt"),
                project_id=job.project_id,
                job_id=job.id,
                model_id=job.model_id,
                dataset_id=job.dataset_id,
                blob=blob,
                summary={"method": config.method, "kind": outcome.adapter.kind},
                report=report,
                **dict(zip(files, others, strict=True)),
            )
            results = {"prompt_id": prompt.id, "report": report, "progress": monitor.latest}
            return queue.succeed(self._store, job, [prompt], **results)

        return commit

    def _pretrain(self, job: Job, monitor: JobMonitor) -> Commit:
        graphs = monitor.patiently(lambda: self._graphs(job))
        trained = run_pretraining(_config(job), graphs, self._device, monitor)

        def commit() -> bool:
            row = artifacts.model_row(self._store, job.project_id, trained)
            return queue.succeed(self._store, job, [row], model_id=row.id, progress=monitor.latest)

        return commit

    def _score(self, job: Job, monitor: JobMonitor) -> Commit:
        inputs = monitor.patiently(lambda: self._inputs(job))
        model, adapter, graphs = inputs.model, inputs.adapter, inputs.graphs
        hops = hops_of(adapter, job.config.get("hops"))
        monitor.progress(0, 1, {})
        scores = score(model, adapter, graphs, hops)
        monitor.progress(1, 1, {})
        names, independent = classes_of(model, adapter)
        ids = _ids(graphs, unit_of(model.program, graphs, hops))

        def commit() -> bool:
            with artifacts.scratch_file(self._store) as path:
                write_scores(path, job.config["format"], ids, names, scores, independent)
                blob = self._store.blobs.put(path)
            return queue.succeed(self._store, job, scores_blob=blob, progress=monitor.latest)

        return commit

    def _inputs(self, job: Job) -> Inputs:
        model = self._model(self._blob(Model, job.model_id))
        profile = adapter = None
        if job.profile_id:
            blob = self._blob(Profile, job.profile_id)
            profile = SourceProfile.from_bytes(self._store.blobs.read(blob))
        if job.prompt_id:
            blob = self._blob(Prompt, job.prompt_id)
            adapter = artifacts.read_adapter(self._store, blob, self._device)
        return Inputs(conform(model.program, self._graphs(job)), model, profile, adapter)

    def _graphs(self, job: Job) -> Graphs:
        return artifacts.read_dataset(self._store, self._blob(Dataset, job.dataset_id))

    def _load_model(self, blob: str) -> FrozenModel:
        return FrozenModel(artifacts.read_model(self._store, blob), self._device)

    def _blob(self, table: type[Stored], row_id: str | None) -> str:
        with self._store.database.read() as session:
            row = session.get(table, row_id) if row_id else None
        if row is None:
            message = f"The job's {table.__name__.lower()} was deleted before it could run."
            raise InputError(message, "not_found")
        return row.blob


def _config(job: Job) -> JobConfig:
    """The stored config also holds what only the API reads, such as `architecture`."""
    return JobConfig.model_validate(job.config, extra="ignore")


def _ids(graphs: Graphs, unit: str) -> list[str] | np.ndarray | None:
    """None numbers the rows in order. That is all there is for pairs."""
    if unit == "graphs":
        return graphs.graph_ids
    return (graphs.item_ids("node") or graphs.nodes) if graphs.pairs is None else None


def _is_out_of_memory(error: Exception) -> bool:
    # torch's CPU allocator raises a plain RuntimeError.
    typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return typed or "can't allocate memory" in str(error)
