"""The Celery worker: each message is a cue to claim one job from the database."""

import mmap
from functools import cache

from celery import signals

from core.store import logs
from core.store.broker import TASK, celery_app
from core.store.settings import Queue, Settings
from core.store.store import Store
from worker.supervisor import Supervisor


def run_celery_worker(settings: Settings) -> None:
    """Runs one job at a time until SIGTERM, then drains."""
    if not settings.broker_url:
        raise SystemExit("A worker needs UGPROMPT_BROKER_URL and UGPROMPT_DATABASE_URL.")
    database = Store(settings).database
    database.migrate()
    database.engine.dispose()  # connections must not cross the pool's fork
    draining = mmap.mmap(-1, 1)  # the main process gets the signal; its fork runs the job

    @cache
    def supervisor() -> Supervisor:
        return Supervisor(Store(settings), lambda: bool(draining[0]))

    @signals.setup_logging.connect(weak=False)
    def log_as_json(**_: object) -> None:
        logs.configure_logging(settings.log_level)

    @signals.worker_process_init.connect(weak=False)
    def start_trainer(**_: object) -> None:
        supervisor()

    @signals.worker_shutting_down.connect(weak=False)
    def drain(**_: object) -> None:
        draining[0] = 1

    app = celery_app(settings.broker_url)

    @app.task(name=TASK)
    def run_next_job(queue: Queue) -> None:
        supervisor().run_next([queue])

    options = "--pool=prefork --concurrency=1 --without-mingle --without-gossip --without-heartbeat"
    app.worker_main(
        ["--quiet", "worker", *options.split(), f"--queues={','.join(settings.worker_queues)}"]
    )
