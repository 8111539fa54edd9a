"""The front of the service: access and size are settled before any of a body is read.

POST /predict is answered from here, ahead of FastAPI, whose routing costs as much as a prediction.
"""

import logging
import secrets
from time import perf_counter

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.access import Headers
from app.metrics import count_request
from app.problems import Refusal, check_body_size, problem_response
from app.service import Service
from app.serving.endpoint import answer_prediction
from core.store.logs import request_id

logger = logging.getLogger(__name__)
PUBLIC_PATHS = ("/", "/docs", "/openapi.json", "/healthz", "/readyz")
PUBLIC_PREFIXES = ("/static/", "/v2/health/")
UPLOAD_PATHS = ("/jobs", "/models", "/datasets", "/profiles")
MAX_JSON_BYTES = 2**20


def is_public(path: str) -> bool:
    return path in PUBLIC_PATHS or path.startswith(PUBLIC_PREFIXES)


class Gate:
    def __init__(self, service: Service, api: ASGIApp) -> None:
        self._service = service
        self._api = api

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._api(scope, receive, send)
        elif scope["path"] == "/predict" and scope["method"] == "POST":
            await self._predict(scope, receive, send)
        else:
            await self._route(scope, receive, send)

    async def _predict(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, headers, service = perf_counter(), dict(scope["headers"]), self._service
        try:
            grant = await service.keyring.admit(headers)
            media_type, body = await answer_prediction(
                service.predictor, grant.project, headers, scope["query_string"], receive
            )
        except Exception as error:
            request_id.set(identity := secrets.token_hex(8))  # only a failure can be logged
            response = problem_response(error, "/predict")
            response.headers["x-request-id"] = identity
            status = response.status_code
            await response(scope, receive, send)
        else:
            status = 200
            head = [(b"content-type", media_type), (b"content-length", b"%d" % len(body))]
            scope["state"]["transport"].hold_next_write = True
            await send({"type": "http.response.start", "status": status, "headers": head})
            await send({"type": "http.response.body", "body": body})
        count_request("/predict", "POST", status, perf_counter() - started)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status, identity = perf_counter(), 0, secrets.token_hex(8)
        path, method, headers = scope["path"], scope["method"], dict(scope["headers"])
        request_id.set(identity)

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                marks = (
                    (b"x-request-id", identity.encode()),
                    (b"x-content-type-options", b"nosniff"),
                )
                message["headers"] = [*message["headers"], *marks]
            await send(message)

        try:
            await self._admit(scope, headers)
            if path == "/predict":
                raise HTTPException(405, headers={"Allow": "POST"})
            await self._api(scope, self._limited(path, headers, receive), send_marked)
        except Exception as error:
            if not status:  # otherwise FastAPI's last handler has answered and logged it
                await problem_response(error, path)(scope, receive, send_marked)
        seconds = perf_counter() - started
        count_request(getattr(scope.get("route"), "path", "other"), method, status, seconds)
        # Polling and predictions would drown everything else.
        routine = status < 400 and (method == "GET" or path.startswith("/v2/"))
        details = {"method": method, "path": path, "status": status, "seconds": round(seconds, 4)}
        logger.log(logging.DEBUG if routine else logging.INFO, "Request", extra=details)

    async def _admit(self, scope: Scope, headers: Headers) -> None:
        path, keyring = scope["path"], self._service.keyring
        if is_public(path):
            keyring.admit_to_public_page(headers)
            return
        grant = scope["state"]["grant"] = await keyring.admit(headers)
        if grant.predict_only and path != "/v2" and not path.startswith("/v2/"):
            raise Refusal(403, "forbidden", "This key may only ask for predictions.")

    def _limited(self, path: str, headers: Headers, receive: Receive) -> Receive:
        if path.startswith("/v2/"):
            return receive  # the predictor reads these bodies, under its own limits
        is_form = headers.get(b"content-type", b"").lower().startswith(b"multipart/form-data")
        uploads = is_form and path in UPLOAD_PATHS
        limit = self._service.store.settings.max_upload_bytes if uploads else MAX_JSON_BYTES
        check_body_size(int(headers.get(b"content-length", 0)), limit)
        size = 0

        async def receive_counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            check_body_size(size, limit)
            return message

        return receive_counted
