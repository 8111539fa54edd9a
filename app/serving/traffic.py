"""Running summaries of each deployment's traffic, never its graphs, and how far it has drifted."""

import asyncio
import time
from collections import defaultdict
from threading import Lock

import numpy as np
from sqlalchemy import delete, select

from core.graphs import Graphs
from core.reports.traffic import Summary, drift
from core.store.store import Store
from core.store.tables import Deployment, Prompt, Traffic
from ugprompt.resources import DeploymentDrift

WINDOW_SECONDS = 600
KEPT_SECONDS = 7 * 24 * 3600
# Enough to see past noise. Older traffic would only hide new drift.
RECENT_ITEMS = 1000


class TrafficLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: defaultdict[tuple[str, str], Summary] = defaultdict(Summary)
        self._lock = Lock()

    def add(self, deployment: Deployment, graphs: Graphs, scores: np.ndarray) -> None:
        summary = Summary()
        summary.add(graphs, scores)
        self._keep((deployment.id, deployment.prompt_id), summary)

    async def flush(self) -> None:
        if self._unsaved:
            await asyncio.to_thread(self._save_all)

    def _keep(self, key: tuple[str, str], summary: Summary) -> None:
        with self._lock:
            self._unsaved[key].merge(summary)

    def _save_all(self) -> None:
        for key in list(self._unsaved):
            with self._lock:
                summary = self._unsaved.pop(key, Summary())
            try:
                self._save(*key, summary)
            except Exception:
                self._keep(key, summary)  # until the database is back
                raise

    def _save(self, deployment_id: str, prompt_id: str, summary: Summary) -> None:
        start = int(time.time()) // WINDOW_SECONDS * WINDOW_SECONDS
        key = {"deployment_id": deployment_id, "prompt_id": prompt_id, "window_start": start}
        with self._store.database.write() as session:
            # The lock makes the processes take turns at reading and writing the sum.
            if session.get(Deployment, deployment_id, with_for_update=True) is None:
                return
            if row := session.get(Traffic, key):
                total = Summary.from_bytes(row.summary)
                total.merge(summary)
                row.summary = total.to_bytes()
            else:
                session.add(Traffic(**key, summary=summary.to_bytes()))
                old = delete(Traffic).where(Traffic.window_start < start - KEPT_SECONDS)
                session.execute(old.filter_by(deployment_id=deployment_id))


def deployment_drift(
    store: Store, deployment: Deployment, feature_names: list[str] | None = None
) -> DeploymentDrift:
    windows = (
        select(Traffic.summary)
        .filter_by(deployment_id=deployment.id, prompt_id=deployment.prompt_id)
        .where(Traffic.window_start >= int(time.time()) - KEPT_SECONDS)
        .order_by(Traffic.window_start.desc())
    )
    seen = Summary()
    with store.database.read() as session:
        prompt = session.get_one(Prompt, deployment.prompt_id)
        classes = (prompt.report.get("after") or {}).get("class_names")
        for window in session.scalars(windows.execution_options(yield_per=8)):
            seen.merge(Summary.from_bytes(window))
            if seen.count >= RECENT_ITEMS:
                break
    result = None
    if prompt.fitted_blob:
        fitted = Summary.from_bytes(store.blobs.read(prompt.fitted_blob))
        result = drift(fitted, seen, feature_names, classes)
    return DeploymentDrift(
        deployment=deployment.name, prompt=prompt.id, items=seen.count, drift=result
    )
