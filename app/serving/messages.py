"""The request and the answer of POST /predict."""

from typing import Annotated, TypeVar

import msgspec

from core.graphs import GraphJson
from ugprompt.errors import InputError

Message = TypeVar("Message")
JSON = "application/json"
NPZ = "application/x-npz"
Name = Annotated[str, msgspec.Meta(max_length=256)]


class PredictOptions(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    prompt: Name | None = None
    model: Name | None = None
    deployment: Name | None = None
    include_base: bool = False
    add_reverse_edges: bool = False
    hops: Annotated[int, msgspec.Meta(ge=1, le=8)] | None = None


class PredictRequest(PredictOptions):
    """One of `prompt`, `model` and `deployment`, and one of `graphs` and `dataset`."""

    graphs: list[GraphJson] | None = None
    dataset: Name | None = None
    nodes: list[int | str] | None = None
    pairs: tuple[list[int | str], list[int | str]] | None = None


class Prediction(msgspec.Struct, omit_defaults=True, gc=False):
    """A row of scores for each graph, or for each entry of `nodes` or `pairs`."""

    scores: list[list[float]]
    labels: list[int | list[int]]
    model: str
    prompt: str | None
    deployment: str | None = None
    ids: list[str] | None = None
    class_names: list[str] | None = None
    base_scores: list[list[float]] | None = None


def decode(decoder: msgspec.json.Decoder[Message], body: bytes | memoryview) -> Message:
    try:
        return decoder.decode(body)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        hint = f"JSON has no NaN or Infinity, and an .npz body needs `Content-Type: {NPZ}`."
        raise InputError(f"{error}. {hint}", "invalid_json") from None
