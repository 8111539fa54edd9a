"""What FastAPI cannot infer for the OpenAPI document: keys, errors and predictions."""

from typing import Any

import msgspec
from fastapi import FastAPI

from app import problems
from app.gate import is_public
from app.serving.messages import JSON, NPZ, Prediction, PredictOptions, PredictRequest
from app.serving.tensors import InferenceRequest, InferenceResponse

SCHEMAS = "#/components/schemas/"
BINARY = {"schema": {"type": "string", "format": "binary"}}
PROBLEM = {
    "description": "A problem (RFC 9457)",
    "content": {problems.MEDIA_TYPE: {"schema": {"$ref": SCHEMAS + "Problem"}}},
}
# For the model that `make demo` leaves, uploaded under the name "demo".
PREDICT_EXAMPLE = {
    "model": "demo",
    "graphs": [{"x": [[0.1] * 8, [0.5] * 8], "edge_index": [[0, 1], [1, 0]]}],
}


def complete_document(api: FastAPI) -> None:
    infer = api.openapi

    def document() -> dict[str, Any]:
        return api.openapi_schema or _completed(infer())

    api.openapi = document  # type: ignore[method-assign]


def _completed(document: dict[str, Any]) -> dict[str, Any]:
    components = document["components"]
    (request, answer, tensors_in, tensors_out), schemas = msgspec.json.schema_components(
        [PredictRequest, Prediction, InferenceRequest, InferenceResponse],
        ref_template=SCHEMAS + "{name}",
    )
    options = msgspec.json.schema(PredictOptions)["$defs"]["PredictOptions"]["properties"]
    predict = {
        "tags": ["predictions"],
        "summary": "Predict",
        "operationId": "predict",
        "description": "Scores graphs. The query goes with an .npz body only.",
        "parameters": [{"name": k, "in": "query", "schema": v} for k, v in options.items()],
        "requestBody": {
            "required": True,
            "content": {JSON: {"schema": request, "example": PREDICT_EXAMPLE}, NPZ: BINARY},
        },
        "responses": {
            "200": {"description": "Scores", "content": {JSON: {"schema": answer}, NPZ: BINARY}}
        },
    }
    document["paths"] = {"/predict": {"post": predict}} | document["paths"]
    infer = document["paths"]["/v2/models/{name}/infer"]["post"]
    infer["requestBody"] = {"required": True, "content": {JSON: {"schema": tensors_in}}}
    infer["responses"]["200"]["content"] = {JSON: {"schema": tensors_out}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = PROBLEM
            if not is_public(path):
                operation["security"] = [{"key": []}]
    for unused in ("HTTPValidationError", "ValidationError"):
        del components["schemas"][unused]
    components["schemas"] |= schemas | {"Problem": problems.Problem.model_json_schema()}
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return document
