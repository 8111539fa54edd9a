"""From a body to scores: small requests through the batcher, large ones in a thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from app.serving.admission import Admission
from app.serving.batcher import Batcher
from app.serving.catalog import Catalog
from app.serving.messages import PredictOptions, PredictRequest
from app.serving.targets import StoredGraphs, Target, name_in
from app.serving.traffic import TrafficLog
from core.engine import unit_of
from core.graphs import GraphLimits, Graphs
from core.graphs.edges import add_reverse_edges
from core.models import conform
from core.prompts import Adapter
from core.reports.audit import decisions
from core.scoring import score
from core.store.settings import Settings
from core.units import check_unit, hops_of
from ugprompt.errors import InputError, LimitError
from worker.artifacts import graph_limits

Result = TypeVar("Result")
Answer = dict[str, Any]  # the fields of a Prediction, with arrays for lists of numbers
Reader = Callable[[GraphLimits], tuple[PredictOptions, Graphs | None]]
# Up to these sizes a request holds the event loop for a few milliseconds at most.
SMALL_BYTES = 128 * 1024
SMALL_NODES = 1024
SMALL_MODEL_BYTES = 8 * 2**20
# Two, so that one huge request does not hold up all the other large ones.
THREADS = 2


class Predictor:
    def __init__(self, settings: Settings, catalog: Catalog, traffic: TrafficLog) -> None:
        self.admission = Admission(settings)
        self._catalog, self._traffic, self._batcher = catalog, traffic, Batcher()
        self._threads = ThreadPoolExecutor(THREADS, "predict")
        limits = graph_limits(settings)
        unpacked = min(limits.unpacked_bytes, settings.max_predict_bytes)
        self._limits = replace(limits, unpacked_bytes=unpacked)
        self._small_limits = replace(limits, unpacked_bytes=min(unpacked, SMALL_BYTES))

    async def predict(
        self, project: str, size: int, read: Reader, encode: Callable[[Answer], bytes]
    ) -> bytes:
        """`read` parses a body of `size` bytes. It gives no graphs if a dataset is named."""
        options, graphs, small = await self._read(size, read)
        target = await self._catalog.target(project, name_in(options))
        if graphs is None:
            assert isinstance(options, PredictRequest) and options.dataset is not None
            stored = await self._catalog.dataset(project, options.dataset)
            return await self._predict_stored(target, options, stored, encode)
        light = graphs.x.shape[0] <= SMALL_NODES and target.model_bytes <= SMALL_MODEL_BYTES
        if small and light and hops_of(target.adapter, options.hops) is None:
            graphs = _prepared(target, options, graphs)
            scores = await self._batcher.score(target.model, target.adapter, graphs)
            base = None
            if options.include_base:
                base = await self._batcher.score(target.model, None, graphs)
            return self._finish(target, options, graphs, scores, base, encode)
        return await self._off_loop(self._predict_alone, target, options, graphs, encode)

    async def _read(self, size: int, read: Reader) -> tuple[PredictOptions, Graphs | None, bool]:
        if size <= SMALL_BYTES:
            try:
                return *read(self._small_limits), True
            except LimitError:
                pass  # a small archive may unpack to a large request
        return *await self._off_loop(read, self._limits), False

    def _predict_alone(
        self,
        target: Target,
        options: PredictOptions,
        graphs: Graphs,
        encode: Callable[[Answer], bytes],
    ) -> bytes:
        graphs, hops = _prepared(target, options, graphs), hops_of(target.adapter, options.hops)
        scores = score(target.model, target.adapter, graphs, hops)
        base = score(target.model, None, graphs, hops) if options.include_base else None
        return self._finish(target, options, graphs, scores, base, encode)

    async def _predict_stored(
        self,
        target: Target,
        request: PredictRequest,
        stored: StoredGraphs,
        encode: Callable[[Answer], bytes],
    ) -> bytes:
        if request.add_reverse_edges:
            raise InputError("A dataset gets its reverse edges at upload, by the `read` option.")
        graphs = await self._off_loop(stored.index.choose, request.nodes, request.pairs)
        program = target.model.program
        unit = unit_of(program, graphs, hops_of(target.adapter, request.hops))
        if unit != "nodes" or program.task != "node" or graphs.pairs is not None:
            return await self._off_loop(self._predict_alone, target, request, graphs, encode)

        async def look_up(adapter: Adapter | None) -> np.ndarray:
            def score_all() -> np.ndarray:
                whole = replace(stored.graphs, nodes=None, pairs=None, y=None)
                return score(target.model, adapter, _prepared(target, request, whole))

            prompt_id = None if adapter is None else target.prompt_id
            scores = await self._catalog.scores(target.model_id, prompt_id, stored.id, score_all)
            return scores if graphs.nodes is None else scores[graphs.nodes]

        scores = await look_up(target.adapter)
        base = await look_up(None) if request.include_base else None

        def finish() -> bytes:
            # Traffic is counted in the model's columns, which need not be the dataset's.
            scored = conform(program, _items_alone(graphs)) if target.deployment else graphs
            return self._finish(target, request, scored, scores, base, encode)

        return await self._off_loop(finish)

    def _finish(
        self,
        target: Target,
        options: PredictOptions,
        graphs: Graphs,
        scores: np.ndarray,
        base: np.ndarray | None,
        encode: Callable[[Answer], bytes],
    ) -> bytes:
        answer = {
            "scores": scores,
            "labels": decisions(scores, target.independent),
            "model": target.model_id,
            "prompt": target.prompt_id,
        }
        if target.deployment:
            answer["deployment"] = target.deployment.name
            self._traffic.add(target.deployment, graphs, scores)
        if (graphs.graph_ids or graphs.node_ids) and graphs.pairs is None:
            unit = unit_of(target.model.program, graphs, hops_of(target.adapter, options.hops))
            if ids := graphs.item_ids("graph" if unit == "graphs" else "node"):
                answer["ids"] = ids
        if target.class_names:
            answer["class_names"] = target.class_names
        if base is not None:
            answer["base_scores"] = base
        return encode(answer)

    def _off_loop(self, work: Callable[..., Result], *arguments: Any) -> asyncio.Future[Result]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)


def _prepared(target: Target, options: PredictOptions, graphs: Graphs) -> Graphs:
    if options.add_reverse_edges:
        graphs = add_reverse_edges(graphs)
    program, adapter = target.model.program, target.adapter
    check_unit(program, adapter, graphs, hops_of(adapter, options.hops))
    if options.include_base and graphs.pairs is not None and program.task == "node":
        raise InputError("The bare model cannot score `pairs`, so leave out `include_base`.")
    return conform(program, graphs)


def _items_alone(graphs: Graphs) -> Graphs:
    """The nodes that are asked for, without the large graph around them."""
    x = graphs.x if graphs.nodes is None else graphs.x[graphs.nodes]
    return Graphs(
        x,
        edge_index=np.empty((2, 0), np.int64),
        ptr=np.array([0, x.shape[0]]),
        node_ids=graphs.item_ids("node"),
        feature_names=graphs.feature_names,
    )
