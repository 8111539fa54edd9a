"""The REST routes of the Open Inference Protocol (KServe v2). Its models are our deployments."""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Request, Response

from app.dependencies import OwnRows, ThisService
from app.problems import check_body_size
from app.serving.messages import JSON
from app.serving.tensors import Inference, describe
from core.store.tables import Deployment
from ugprompt.errors import InputError

router = APIRouter(prefix="/v2", tags=["open inference protocol"])


@router.get("")
async def server_metadata() -> dict[str, Any]:
    return {"name": "ugprompt", "version": version("ugprompt-server"), "extensions": []}


@router.get("/health/live")
async def server_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/health/ready")
async def server_ready() -> dict[str, bool]:
    """Predictions need no trainer, and for loaded prompts no database."""
    return {"ready": True}


@router.get("/models/{name}")
async def model_metadata(name: str, rows: OwnRows, service: ThisService) -> dict[str, Any]:
    target = await service.catalog.target(rows.project, (Deployment, name))
    return {"name": name, "platform": "ugprompt", **describe(target)}


@router.get("/models/{name}/ready")
async def model_ready(name: str, rows: OwnRows, service: ThisService) -> dict[str, Any]:
    await service.catalog.target(rows.project, (Deployment, name))
    return {"name": name, "ready": True}


@router.post("/models/{name}/infer")
async def infer(name: str, request: Request, rows: OwnRows, service: ThisService) -> Response:
    """The inputs are the arrays of the .npz layout, in JSON or as binary data after it."""
    predictor, headers = service.predictor, dict(request.scope["headers"])
    admission = predictor.admission
    json_bytes = headers.get(b"inference-header-content-length")
    if json_bytes is not None:
        if not json_bytes.isdigit() or len(json_bytes) > 18:
            raise InputError("Inference-Header-Content-Length must be a number of bytes.")
        check_body_size(int(json_bytes), admission.json_bytes)
    limit = admission.json_bytes if json_bytes is None else admission.binary_bytes
    body = await admission.enter(headers, request.receive, limit)
    try:
        inference = Inference(name, body, int(json_bytes or len(body)))
        answer = await predictor.predict(rows.project, len(body), inference.read, inference.encode)
    finally:
        admission.leave(len(body))
    return Response(answer, media_type=JSON)
