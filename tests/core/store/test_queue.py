from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from sqlalchemy import func, select, update

from core.store import queue
from core.store.settings import QUEUES
from core.store.sweeper import Sweeper
from core.store.tables import Job, Model, Project
from tests.support.processes import wait_until
from ugprompt.errors import InputError, LimitError


def submit(store, project="default", new_rows=(), **columns):
    with store.database.write() as session:
        session.execute(store.database.insert(Project).values(id=project).on_conflict_do_nothing())
    job = Job(project_id=project, kind="adapt", config={}, **columns)
    return queue.submit(store, job, new_rows)


def current(store, job):
    with store.database.read() as session:
        return session.get(Job, job.id)


def count(store, table):
    with store.database.read() as session:
        return session.scalar(select(func.count()).select_from(table))


def expire_leases(store):
    with store.database.write() as session:
        session.execute(update(Job).values(lease_until=0))


def model():
    return Model(project_id="default", blob="digest")


def test_racing_workers_claim_each_job_once(store):
    ids = [submit(store).id for _ in range(24)]

    def claim_all(_):
        return [job.id for job in iter(lambda: queue.claim(store, QUEUES), None)]

    with ThreadPoolExecutor(4) as pool:
        claimed = [id for ids in pool.map(claim_all, range(4)) for id in ids]
    assert sorted(claimed) == sorted(ids)


def test_projects_take_turns_and_keep_their_own_order(store):
    busy = [submit(store, "busy").id for _ in range(4)]
    late = [submit(store, "late").id for _ in range(2)]
    order = []
    while job := queue.claim(store, QUEUES):
        order.append(job.id)
        queue.succeed(store, job)
    assert order == [busy[0], late[0], busy[1], late[1], busy[2], busy[3]]


def test_a_project_with_long_jobs_does_not_gather_all_workers(store):
    for project in ("slow", "slow", "quick", "quick"):
        submit(store, project)
    assert queue.claim(store, QUEUES).project_id == "slow"
    queue.succeed(store, queue.claim(store, QUEUES))
    assert queue.claim(store, QUEUES).project_id == "quick"


def test_a_worker_takes_only_jobs_of_its_queues(store):
    on_gpu = submit(store, queue="gpu")
    assert queue.claim(store, ["cpu"]) is None
    assert queue.claim(store, ["gpu"]).id == on_gpu.id


def test_racing_retries_of_one_request_make_one_job(store):
    def retry(_):
        return submit(store, new_rows=[model()], idempotency_key="k", request_hash="a").id

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(retry, range(8)))) == 1
    assert (count(store, Job), count(store, Model)) == (1, 1)


def test_an_idempotency_key_belongs_to_one_request_of_one_project(store):
    first = submit(store, idempotency_key="k", request_hash="a")
    assert submit(store, "other", idempotency_key="k", request_hash="b").id != first.id
    with pytest.raises(InputError, match=first.id):
        submit(store, idempotency_key="k", request_hash="b")


def test_a_full_queue_refuses_only_its_own_project_and_keeps_nothing(store):
    store.settings.max_queued_jobs = 1
    submit(store)
    with pytest.raises(LimitError, match="1 queued jobs"):
        submit(store, new_rows=[model()])
    assert count(store, Model) == 0
    assert submit(store, "other").status == "queued"


def test_a_worker_that_lost_its_lease_can_change_nothing(store):
    submit(store)
    frozen = queue.claim(store, QUEUES)
    assert queue.requeue_expired(store) == []
    expire_leases(store)
    assert queue.requeue_expired(store) == [frozen.id]
    successor = queue.claim(store, QUEUES)

    assert not queue.heartbeat(store, frozen)
    assert not queue.succeed(store, frozen, [model()])
    assert not queue.fail(store, frozen, "late", "Too late.")
    queue.release(store, frozen)
    assert (current(store, frozen).status, count(store, Model)) == ("running", 0)

    assert queue.succeed(store, successor, [model()])
    assert not queue.succeed(store, successor, [model()])
    assert (current(store, frozen).status, count(store, Model)) == ("succeeded", 1)


def test_a_heartbeat_renews_the_lease(store):
    submit(store)
    job = queue.claim(store, QUEUES)
    expire_leases(store)
    assert queue.heartbeat(store, job, progress={"step": 3})
    assert queue.requeue_expired(store) == []
    assert current(store, job).progress == {"step": 3}


def test_lost_attempts_are_capped_but_clean_shutdowns_are_not(store):
    job = submit(store)
    for _ in range(store.settings.max_attempts + 1):
        queue.release(store, queue.claim(store, QUEUES))
    for _ in range(store.settings.max_attempts):
        assert queue.claim(store, QUEUES).id == job.id
        expire_leases(store)
        queue.requeue_expired(store)
    job = current(store, job)
    assert (job.status, job.error["code"]) == ("failed", "worker_lost")


def test_a_cancelled_job_stays_cancelled(store):
    submit(store)
    job = queue.claim(store, QUEUES)
    with store.database.write() as session:
        assert queue.cancel(session, job.id)
        assert not queue.cancel(session, job.id)
    assert not queue.succeed(store, job)
    assert current(store, job).status == "cancelled"


def test_after_an_outage_workers_get_one_lease_to_report(store, monkeypatch):
    clock = SimpleNamespace(time=lambda: seconds)
    monkeypatch.setattr("core.store.sweeper.time", clock)
    store.settings.lease_seconds, seconds = 10, 0
    sweeper = Sweeper(store)
    submit(store)
    job = queue.claim(store, QUEUES)
    expire_leases(store)
    statuses = {}
    for seconds in (4, 8, 100, 104, 108, 112):
        sweeper.sweep()
        statuses[seconds] = current(store, job).status
    assert [seconds for seconds in statuses if statuses[seconds] == "queued"] == [112]


def test_the_sweep_replaces_only_the_wakeups_that_are_missing(store, redis_server):
    store.settings.broker_url = redis_server.new_database()
    broker = redis_server.client.from_url(store.settings.broker_url)
    for _ in range(3):
        submit(store)
    wait_until(lambda: broker.llen("ugprompt:cpu") == 3)
    broker.rpop("ugprompt:cpu", 2)
    Sweeper(store).sweep()
    Sweeper(store).sweep()
    submit(store, queue="gpu")  # published last, so the sweeps are through once it shows
    wait_until(lambda: broker.llen("ugprompt:gpu") == 1)
    assert broker.llen("ugprompt:cpu") == 3
