import json

from core.store.tables import Job
from tests.support.builders import packed, random_graphs
from tests.support.jobs import ENDLESS, job_when, post_job, queue_job
from tests.support.processes import is_gone, wait_until
from tests.support.servers import Service, Worker


def current(store, job_id):
    with store.database.read() as session:
        return session.get(Job, job_id)


def test_sigterm_lets_a_short_job_finish_and_starts_no_other(tmp_path):
    with Service(tmp_path, drain_seconds=300) as service, service.client() as client:
        family, trainer = service.family(), service.trainer()
        trainer.suspend()  # so that the signal is sure to come in mid job
        ids = [post_job(client).json()["id"] for _ in range(2)]
        job_when(client, ids[0], lambda job: job["status"] == "running")
        service.popen.terminate()
        wait_until(lambda: any(map(is_gone, family)))  # the API, which is signalled last
        trainer.resume()
        assert service.popen.wait() == 0
    assert [current(service.store(), id).status for id in ids] == ["succeeded", "queued"]
    assert all(map(is_gone, family))
    lines = [json.loads(line) for line in service.log.read_text().splitlines()]
    assert [line["job_id"] for line in lines if line["message"] == "Job succeeded"] == ids[:1]


def test_a_celery_worker_keeps_to_its_queue_and_hands_back_a_long_job_on_sigterm(
    tmp_path, postgres, redis_server
):
    urls = {"database_url": postgres.new_database(), "broker_url": redis_server.new_database()}
    with Worker(tmp_path, worker_queues="gpu", drain_seconds=0.2, **urls) as worker:
        store, graphs = worker.store(), packed(random_graphs(40))
        store.database.migrate()
        other = queue_job(store, graphs, {"queue": "cpu"})
        own = queue_job(store, graphs, {"queue": "gpu"}, **ENDLESS)
        wait_until(lambda: current(store, own.id).progress)
        family = worker.family()
        assert worker.stop() == 0
    wait_until(lambda: all(map(is_gone, family)))
    jobs = [current(store, job.id) for job in (own, other)]
    assert [(job.status, job.attempt, job.lost_attempts) for job in jobs] == [
        ("queued", 1, 0),
        ("queued", 0, 0),
    ]
