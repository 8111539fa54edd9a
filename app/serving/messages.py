"""The request and the answer of POST /predict."""

from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

from core.graphs import GraphJson
from ugprompt.errors import InputError

Message = TypeVar("Message")
JSON = "application/json"
NPZ = "application/x-npz"
Name = Annotated[str, Meta(max_length=256)]
Nodes = Annotated[list[int | str], Meta(description="Your node ids if there are any, else rows.")]
Hops = Annotated[int, Meta(ge=1, le=8)]


class PredictOptions(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    prompt: Annotated[Name | None, Meta(description="A prompt's id.")] = None
    model: Annotated[Name | None, Meta(description="The bare model, by id or name.")] = None
    deployment: Annotated[Name | None, Meta(description="A deployment's name.")] = None
    include_base: Annotated[bool, Meta(description="Also give the bare model's scores.")] = False
    add_reverse_edges: Annotated[bool, Meta(description="For edges listed one way only.")] = False
    hops: Annotated[Hops | None, Meta(description="For a graph classifier's `nodes`.")] = None


class PredictRequest(PredictOptions):
    """One of `prompt`, `model` and `deployment`, and one of `graphs` and `dataset`."""

    graphs: list[GraphJson] | None = None
    dataset: Annotated[Name | None, Meta(description="A stored dataset's id.")] = None
    nodes: Nodes | None = None
    pairs: Annotated[tuple[Nodes, Nodes] | None, Meta(description="Like `edge_index`.")] = None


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
