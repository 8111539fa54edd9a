"""One API process: the routes, behind the gate, under uvicorn."""

import gc
import socket
import sys
import tempfile
from ctypes import c_longlong
from importlib.metadata import version

import torch
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartParser

from app import dashboard
from app.gate import Gate
from app.openapi import complete_document
from app.problems import problem_response
from app.protocol import JoiningProtocol
from app.routes import (
    audits,
    datasets,
    deployments,
    inference,
    jobs,
    methods,
    models,
    operations,
    profiles,
    prompts,
    submissions,
)
from app.service import Service
from core.store.settings import Settings
from core.store.store import Store
from ugprompt.errors import InputError
from worker.allocator import keep_freed_memory

ROUTES = (
    *(submissions, jobs, models, datasets, profiles, prompts, audits, deployments),
    *(methods, inference, operations, dashboard),
)
MAX_PARTS = 16
# A larger upload goes to disk, by way of a thread for each piece that arrives.
UPLOAD_MEMORY_BYTES = 8 * 2**20
# Longer than clients and proxies keep an idle connection, so that they close it first.
KEEP_ALIVE_SECONDS = 75
# A request's lists die by their reference counts, so looking for cycles among them is waste.
ALLOCATIONS_PER_COLLECTION = 50_000
# torch gives up the GIL in every operation. Beside a busy thread, it waits this long to return.
THREAD_SWITCH_SECONDS = 0.0002


def create_api(service: Service) -> FastAPI:
    api = FastAPI(
        title="ugprompt",
        summary="Adapts a frozen GNN classifier to shifted graphs, without labels or retraining.",
        version=version("ugprompt-server"),
        lifespan=lambda _: service.running(),
        docs_url=None,  # FastAPI's pages load from other hosts; the dashboard has its own
        redoc_url=None,
        redirect_slashes=False,
        form_limits={"max_files": MAX_PARTS, "max_fields": MAX_PARTS},
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.service = service
    for module in ROUTES:
        api.include_router(module.router)
    for kind in (HTTPException, RequestValidationError, InputError, Exception):
        api.add_exception_handler(kind, _answer_failure)
    complete_document(api)
    return api


def run_api(
    settings: Settings, listener: socket.socket, loopback_only: bool, last_change: c_longlong
) -> None:
    torch.set_num_threads(1)
    keep_freed_memory()
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    sys.setswitchinterval(THREAD_SWITCH_SECONDS)
    service = Service(Store(settings), loopback_only, last_change)
    tempfile.tempdir = str(service.store.scratch)  # uploads spool there; /tmp may be memory
    MultiPartParser.spool_max_size = UPLOAD_MEMORY_BYTES
    config = uvicorn.Config(
        Gate(service, create_api(service)),
        http=JoiningProtocol,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=round(settings.drain_seconds),
    )
    server = uvicorn.Server(config)
    service.draining = lambda: server.should_exit
    server.run([listener])


async def _answer_failure(request: Request, error: Exception) -> Response:
    return problem_response(error, request.scope["path"])
