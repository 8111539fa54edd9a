"""`ugprompt-server serve`: the embedded worker and the API processes, under one parent."""

import gc
import ipaddress
import logging
import os
import socket
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from multiprocessing.sharedctypes import RawValue
from tempfile import TemporaryDirectory

from app.keys import ensure_first_key
from app.processes import children
from core.store.settings import Settings
from core.store.store import OUTAGES, Store
from ugprompt.errors import InputError
from worker.embedded import run_embedded_worker

logger = logging.getLogger(__name__)
EXIT_SECONDS = 5


def serve(settings: Settings, host: str, port: int, workers: int) -> None:
    with ExitStack() as stack:
        listeners = [stack.enter_context(each) for each in _listeners(host, port, workers)]
        family, address = listeners[0].family, listeners[0].getsockname()
        loopback_only = ipaddress.ip_address(address[0]).is_loopback
        _prepare_store(settings, needs_key=not loopback_only and not settings.api_key)
        # Made before the children, so that it is still there while they drain.
        metrics = stack.enter_context(TemporaryDirectory(prefix="ugprompt-metrics-"))
        group = stack.enter_context(children(settings.drain_seconds + EXIT_SECONDS))
        if not settings.broker_url:
            group.start("worker", partial(_run_worker, settings, listeners))
        # prometheus_client reads this as it is imported.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        # Imported once for all the API processes, while the trainer is starting too.
        from app.main import run_api

        gc.freeze()  # later collections skip the imports, and leave their pages shared
        last_change = RawValue("q")

        def run_on(own: socket.socket) -> None:
            _close(listener for listener in listeners if listener is not own)
            if own.fileno() < 0:  # this process replaces one that died
                own = socket.create_server(address, family=family, reuse_port=True)
            run_api(settings, own, loopback_only, last_change)

        for listener in listeners:
            group.start("API", partial(run_on, listener))
        _close(listeners)
        logger.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, address[1])
        group.keep_running()


def _listeners(host: str, port: int, count: int) -> list[socket.socket]:
    """A socket a process, so that the kernel spreads connections; one would go to the quickest."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # Without this exclusive try, a second service would silently share the port.
        with socket.create_server(address, family=family) as trial:
            address = trial.getsockname()
        return [socket.create_server(address, family=family, reuse_port=True) for _ in range(count)]
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error}") from None


def _close(listeners: Iterable[socket.socket]) -> None:
    """A copy left open in any process would take connections that nobody answers."""
    for listener in listeners:
        listener.close()


def _run_worker(settings: Settings, listeners: list[socket.socket]) -> None:
    _close(listeners)
    run_embedded_worker(settings)


def open_store(settings: Settings) -> Store:
    try:
        store = Store(settings)
        store.database.migrate()
    except OUTAGES as error:
        cause = getattr(error, "orig", error)
        raise InputError(f"Cannot open the database or the data folder: {cause}") from None
    return store


def _prepare_store(settings: Settings, needs_key: bool) -> None:
    store = open_store(settings)
    if needs_key and (path := ensure_first_key(store)):
        logger.warning("Other machines can connect, so a key is needed. Read it in %s", path)
    store.database.engine.dispose()
