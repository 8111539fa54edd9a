"""The trainer process: `python -m worker.child DESCRIPTOR`, started by `worker.trainer`."""

import gc
import os
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread

from core.store import logs
from core.store.settings import Settings
from core.store.store import Store
from core.store.tables import Job
from worker.allocator import keep_freed_memory
from worker.messages import Idle, Stop


def main() -> None:
    # Ctrl-C and SIGTERM may reach the whole process group. Draining is up to the supervisor.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    settings = Settings()
    logs.configure_logging(settings.log_level)
    keep_freed_memory()
    _give_way(settings.trainer_niceness)
    connection, stop = Connection(int(sys.argv[1])), Event()
    jobs: SimpleQueue[Job] = SimpleQueue()
    Thread(target=_take_orders, args=(connection, jobs, stop), daemon=True).start()

    from worker.monitor import JobMonitor  # imports torch, whose threads inherit the niceness
    from worker.runner import Runner

    store = Store(settings)
    runner = Runner(store)
    gc.freeze()  # or every full collection would walk all of torch's objects, in mid job
    connection.send(Idle())
    while True:
        job = jobs.get()
        logs.job_id.set(job.id)
        failure = runner.run(job, JobMonitor(store, job, connection.send, stop))
        connection.send(failure or Idle())


def _give_way(niceness: int) -> None:
    """Predictions get the CPU first, and outlive the trainer when memory runs out."""
    os.nice(niceness)
    with suppress(OSError):  # Linux only
        Path("/proc/self/oom_score_adj").write_text("1000")


def _take_orders(connection: Connection, jobs: SimpleQueue[Job], stop: Event) -> None:
    try:
        while True:
            order = connection.recv()
            if isinstance(order, Stop):
                stop.set()
            else:
                stop.clear()
                jobs.put(order)
    finally:
        os._exit(1)  # the pipe closes when the supervisor dies, however it dies


if __name__ == "__main__":
    main()
