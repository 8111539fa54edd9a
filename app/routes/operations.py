"""Health checks and Prometheus metrics."""

import logging
from collections.abc import Iterator
from itertools import product

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from obstore.exceptions import BaseError as StorageError
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from app.dependencies import OwnRows, ThisService
from app.problems import Refusal
from app.rows import Rows
from app.serving.traffic import deployment_drift
from core.store import queue
from core.store.blobs import DamagedBlobError
from core.store.settings import QUEUES
from core.store.tables import ACTIVE, Deployment
from worker.embedded import trainer_is_warm

logger = logging.getLogger(__name__)
router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def check_alive() -> dict[str, str]:
    """200 while the process lives."""
    return {"status": "alive"}


@router.get("/readyz")
def check_ready(service: ThisService) -> dict[str, str]:
    """200 once it can take jobs: the database answers, and an embedded trainer has started."""
    store = service.store
    with store.database.read() as session:
        session.execute(select(1))
    if not store.settings.broker_url and not trainer_is_warm(store):
        raise Refusal(503, "unavailable", "The trainer is starting.")
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(rows: OwnRows) -> PlainTextResponse:
    """Requests to this replica, the whole service's queues, and this project's drift."""
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    registry.register(_StoredGauges(rows))
    return PlainTextResponse(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


class _StoredGauges(Collector):
    """Read from the database at each scrape, so every process gives the same."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def collect(self) -> Iterator[Metric]:
        try:
            gauges = [self._jobs(), self._drift()]
        except SQLAlchemyError:
            gauges = []  # an outage is when the request metrics matter most
        yield GaugeMetricFamily("ugprompt_database_up", "1 if it answers.", int(bool(gauges)))
        yield from gauges

    def _jobs(self) -> Metric:
        gauge = GaugeMetricFamily("ugprompt_jobs", "Unfinished jobs.", labels=["queue", "status"])
        with self._rows.store.database.read() as session:
            depths = queue.depths(session)
        for labels in product(QUEUES, ACTIVE):
            gauge.add_metric(labels, depths.get(labels, 0))
        return gauge

    def _drift(self) -> Metric:
        gauge = GaugeMetricFamily(
            "ugprompt_deployment_drift",
            "How far recent traffic is from the prompt's data, in standard deviations.",
            labels=["deployment"],
        )
        with self._rows.store.database.read() as session:
            deployments = session.scalars(self._rows.select(Deployment)).all()
        for deployment in deployments:
            try:
                if drift := deployment_drift(self._rows.store, deployment).drift:
                    gauge.add_metric([deployment.name], drift.score)
            except DamagedBlobError as error:
                logger.error("%s", error)
            except StorageError as error:
                logger.warning("The storage is away, so drift is not measured: %s", error)
                break  # each deployment would wait for it again
        return gauge
