"""POST /predict, in JSON and .npz."""

from functools import partial
from urllib.parse import parse_qsl

import msgspec
import numpy as np
import orjson
from starlette.types import Receive

from app.access import Headers
from app.serving.messages import JSON, NPZ, PredictOptions, PredictRequest, decode
from app.serving.node_ids import NodeIndex
from app.serving.predictor import Answer, Predictor
from core.graphs import GraphLimits, Graphs, from_json, read_npz
from ugprompt.errors import InputError
from ugprompt.npz import to_bytes

_JSON, _NPZ = JSON.encode(), NPZ.encode()
_decoder = msgspec.json.Decoder(PredictRequest)
_as_json = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY, default=np.ndarray.tolist)


async def answer_prediction(
    predictor: Predictor, project: str, headers: Headers, query: bytes, receive: Receive
) -> tuple[bytes, bytes]:
    """The answer's media type and body."""
    admission = predictor.admission
    binary = headers.get(b"content-type", b"").lower().startswith(_NPZ)
    limit = admission.binary_bytes if binary else admission.json_bytes
    body = await admission.enter(headers, receive, limit)
    try:
        read = partial(_read_npz if binary else _read_json, body, query)
        if _NPZ in headers.get(b"accept", b""):
            return _NPZ, await predictor.predict(project, len(body), read, _as_npz)
        return _JSON, await predictor.predict(project, len(body), read, _as_json)
    finally:
        admission.leave(len(body))


def _read_json(
    body: bytes, query: bytes, limits: GraphLimits
) -> tuple[PredictOptions, Graphs | None]:
    request = decode(_decoder, body)
    if query:
        raise InputError("With a JSON body, the options go in the body and not in the query.")
    if (request.graphs is None) == (request.dataset is None):
        raise InputError("Give exactly one of `graphs` and `dataset`.")
    if request.graphs is None:
        return request, None
    graphs, request.graphs = from_json(request.graphs, limits=limits), None  # frees the lists
    if request.nodes is None and request.pairs is None:
        return request, graphs
    return request, NodeIndex(graphs).choose(request.nodes, request.pairs)


def _read_npz(body: bytes, query: bytes, limits: GraphLimits) -> tuple[PredictOptions, Graphs]:
    try:
        options = msgspec.convert(
            dict(parse_qsl(query.decode("latin-1"))), PredictOptions, strict=False
        )
    except msgspec.ValidationError as error:
        raise InputError(f"In the query: {error}.") from None
    return options, read_npz(body, limits)


def _as_npz(answer: Answer) -> bytes:
    return to_bytes({name: np.asarray(v) for name, v in answer.items() if v is not None})
