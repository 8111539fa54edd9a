"""Wake-ups as Celery messages. They name a queue, never a job: the database is the truth."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import BoundedSemaphore

from celery import Celery

from core.store.settings import Queue

logger = logging.getLogger(__name__)
TASK = "ugprompt.run_next_job"
MAX_UNSENT = 32


def celery_app(broker_url: str) -> Celery:
    app = Celery("ugprompt", broker=broker_url, set_as_current=False)
    app.conf.update(
        broker_connection_max_retries=None,
        broker_transport_options={
            "socket_timeout": 2,
            "socket_connect_timeout": 2,
            "max_retries": 0,
            "global_keyprefix": "ugprompt:",
        },
        task_ignore_result=True,
        task_publish_retry=False,
        worker_disable_prefetch=True,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=1,
    )
    return app


class CeleryWakeups:
    """Publishes from a thread of its own, so that a frozen Redis holds up no request."""

    def __init__(self, broker_url: str) -> None:
        self._app = celery_app(broker_url)
        self._publisher = ThreadPoolExecutor(1, "wakeups")
        self._unsent = BoundedSemaphore(MAX_UNSENT)

    def send(self, queue: Queue) -> None:
        self._publish(lambda: self._send(queue))

    def top_up(self, queue: Queue, queued_jobs: int) -> None:
        def send_missing() -> None:
            with self._app.pool.acquire(block=True) as connection:
                waiting = connection.default_channel.queue_declare(queue).message_count
            for _ in range(queued_jobs - waiting):
                self._send(queue)

        self._publish(send_missing)

    def _send(self, queue: Queue) -> None:
        self._app.send_task(TASK, [queue], queue=queue, ignore_result=True)

    def _publish(self, action: Callable[[], None]) -> None:
        def attempt() -> None:
            try:
                action()
            except Exception as error:
                logger.warning("The broker took no wake-up; the sweep will send it: %s", error)
            finally:
                self._unsent.release()

        if self._unsent.acquire(blocking=False):
            self._publisher.submit(attempt)
