"""The supervisor runs in a thread of the test, with a real trainer process."""

import csv
import io
import os
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from threading import Event

import numpy as np
import psutil
import pyarrow.parquet
import pytest
import torch

from core.graphs.limits import DEFAULT_LIMITS
from core.scoring import score
from core.store import queue
from core.store.settings import QUEUES, Settings
from core.store.store import Store
from core.store.tables import Dataset, Job, Model, Prompt
from tests.support.builders import Stack, packed, random_graph, random_graphs
from tests.support.jobs import ENDLESS, queue_job
from tests.support.processes import wait_until
from worker import artifacts
from worker.supervisor import Supervisor

GRAPHS = packed(random_graphs(40))


class Bench:
    def __init__(self, folder):
        self.store = Store(Settings(data_dir=folder, trainer_niceness=1, device="cpu"))
        self.store.database.migrate()
        self.draining = Event()
        before = set(psutil.Process().children())
        self.supervisor = Supervisor(self.store, self.draining.is_set)
        self.trainers = lambda: set(psutil.Process().children()) - before
        self.thread = ThreadPoolExecutor(1)

    def submit(self, graphs=GRAPHS, **options):
        return queue_job(self.store, graphs, **options)

    def start(self):
        return self.thread.submit(self.supervisor.run_next, QUEUES)

    def finish(self, job):
        assert self.start().result()
        return self.row(Job, job.id)

    def row(self, table, id):
        with self.store.database.read() as session:
            return session.get(table, id)

    def when(self, job, condition):
        return wait_until(lambda: condition(row := self.row(Job, job.id)) and row)

    def cancel(self, job):
        with self.store.database.write() as session:
            assert queue.cancel(session, job.id)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("supervisor"))
    assert bench.supervisor.warm_up()
    yield bench
    bench.draining.set()
    bench.supervisor.close()


def test_a_job_ends_with_its_last_step_and_a_prompt_that_loads(bench):
    job = bench.finish(bench.submit(epochs=3))
    assert (job.status, job.progress["step"], job.progress["steps"]) == ("succeeded", 6, 6)
    prompt = bench.row(Prompt, job.prompt_id)
    assert artifacts.read_adapter(bench.store, prompt.blob, "cpu").kind == prompt.summary["kind"]
    assert not bench.start().result()


def test_the_trainer_gives_way_to_predictions(bench):
    (trainer,) = bench.trainers()
    assert trainer.nice() == min(os.nice(0) + 1, 19)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_scoring_job_writes_the_prompts_scores(bench, format):
    prompt = bench.row(Prompt, bench.finish(bench.submit(epochs=1)).prompt_id)
    columns = {"kind": "score", "config": {"format": format}, "prompt_id": prompt.id}
    job = bench.finish(bench.submit(columns=columns))
    data = bench.store.blobs.read(job.scores_blob)
    if format == "csv":
        rows = csv.DictReader(io.StringIO(data.decode()))
    else:
        rows = pyarrow.parquet.read_table(io.BytesIO(data)).to_pylist()
    written = [[float(row[f"score_{c}"]) for c in range(3)] for row in rows]
    adapter = artifacts.read_adapter(bench.store, prompt.blob, "cpu")
    np.testing.assert_allclose(written, score(Stack().frozen(), adapter, GRAPHS), atol=1e-5)


def test_scores_of_chosen_nodes_say_which_node_they_are_for(bench):
    graph = replace(packed(random_graph(9, 20)), nodes=np.array([7, 2]))
    columns = {"kind": "score", "config": {"format": "csv"}}
    job = bench.finish(bench.submit(graph, columns=columns, pool="none"))
    rows = csv.DictReader(io.StringIO(bench.store.blobs.read(job.scores_blob).decode()))
    assert [row["id"] for row in rows] == ["7", "2"]


def test_a_pretraining_job_stores_a_model_in_its_project(bench):
    config = {"method": "pretrain", "hyperparameters": {"epochs": 1}}
    job = bench.finish(bench.submit(columns={"kind": "pretrain", "config": config}))
    encoder = artifacts.read_model(bench.store, bench.row(Model, job.model_id).blob).program
    assert (job.status, encoder.features, encoder.classes) == ("succeeded", 6, None)


def test_bad_input_fails_its_job_and_leaves_the_trainer_warm(bench):
    trainers = bench.trainers()
    job = bench.finish(bench.submit(packed(random_graphs(4, features=5))))
    assert (job.status, job.error["code"]) == ("failed", "wrong_feature_width")
    assert bench.trainers() == trainers


def test_a_damaged_file_fails_its_job_by_name(bench):
    job = bench.submit(packed(random_graphs(3, seed=9)))
    blob = bench.row(Dataset, job.dataset_id).blob
    (bench.store.settings.data_dir / "blobs" / blob).write_bytes(b"rot")
    error = bench.finish(job).error
    assert error["code"] == "damaged_file"
    assert blob in error["message"]


def test_cancelling_frees_the_worker_for_the_next_job(bench):
    job, running = bench.submit(**ENDLESS), bench.start()
    bench.when(job, lambda row: row.progress)
    bench.cancel(job)
    assert running.result()
    assert bench.row(Job, job.id).prompt_id is None
    assert bench.finish(bench.submit(epochs=1)).status == "succeeded"


def test_a_job_past_the_time_limit_fails(bench, monkeypatch):
    monkeypatch.setattr(bench.store.settings, "max_job_seconds", 0.3)
    assert bench.finish(bench.submit(**ENDLESS)).error["code"] == "time_limit"


def test_draining_hands_a_long_job_back_without_counting_the_attempt(bench, monkeypatch):
    monkeypatch.setattr(bench.store.settings, "drain_seconds", 0.2)
    job, running = bench.submit(**ENDLESS), bench.start()
    bench.when(job, lambda row: row.progress)
    bench.draining.set()
    assert running.result()
    assert not bench.start().result()
    bench.draining.clear()
    job = bench.row(Job, job.id)
    assert (job.status, job.lost_attempts) == ("queued", 0)
    bench.cancel(job)


def test_a_job_goes_on_from_its_saved_epoch_after_the_trainer_is_killed(bench):
    job, running = bench.submit(**ENDLESS), bench.start()
    state = bench.store.blobs.read(bench.when(job, lambda row: row.state_blob).state_blob)
    saved_steps = torch.load(io.BytesIO(state), weights_only=True)["epoch"] * GRAPHS.count
    (trainer,) = bench.trainers()
    trainer.kill()
    assert running.result()
    with bench.store.database.write() as session:
        session.get(Job, job.id).progress = None
    running = bench.start()
    resumed = bench.when(job, lambda row: row.progress)
    bench.cancel(job)
    assert running.result()
    assert (resumed.attempt, resumed.lost_attempts) == (2, 1)
    assert resumed.progress["step"] > saved_steps > 0


def test_a_trained_prompt_waits_for_room_on_the_disk(bench):
    assert bench.supervisor.warm_up()
    (trainer,) = bench.trainers()
    before = trainer.rlimit(psutil.RLIMIT_FSIZE)
    trainer.rlimit(psutil.RLIMIT_FSIZE, (0, before[1]))
    job, running = bench.submit(epochs=1), bench.start()
    bench.when(job, lambda row: row.finished_at or (row.progress or {}).get("step") == 2)
    assert not wait([running], timeout=1).done
    trainer.rlimit(psutil.RLIMIT_FSIZE, before)
    assert running.result()
    assert bench.row(Job, job.id).status == "succeeded"


def test_a_refused_allocation_fails_its_job_and_the_trainer_lives_on(bench):
    assert bench.finish(bench.submit(epochs=1)).status == "succeeded"
    (trainer,) = bench.trainers()
    before = trainer.rlimit(psutil.RLIMIT_AS)
    trainer.rlimit(psutil.RLIMIT_AS, (trainer.memory_info().vms + 2**27, before[1]))
    wide = packed({"x": np.ones((400_000, 6)), "edge_index": np.zeros((2, 0), dtype=int)})
    job = bench.finish(bench.submit(wide, tokens=1024))
    trainer.rlimit(psutil.RLIMIT_AS, before)
    assert job.error["code"] == "out_of_memory"
    assert bench.trainers() == {trainer}


def test_a_job_past_the_memory_limit_fails_and_gets_a_new_trainer(bench, monkeypatch):
    monkeypatch.setattr(bench.store.settings, "max_job_bytes", 2**20)
    trainers = bench.trainers()
    assert bench.finish(bench.submit(**ENDLESS)).error["code"] == "out_of_memory"
    assert len(bench.trainers() - trainers) == len(bench.trainers()) == 1


def test_the_settings_default_to_the_readers_limits():
    assert artifacts.graph_limits(Settings()) == DEFAULT_LIMITS
