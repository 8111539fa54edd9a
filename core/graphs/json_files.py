"""JSON and JSON Lines files, of our own graph objects or of NetworkX's node-link objects."""

import codecs
import re
from typing import Any, TypeVar

import msgspec
import numpy as np

from core.graphs.json_graphs import GraphJson, json_arrays
from core.graphs.limits import GraphLimits
from core.graphs.options import ReadOptions
from ugprompt.errors import InputError

T = TypeVar("T")
_DOCUMENTS = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, msgspec.Raw])
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_DEPTH_STEP = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], dtype=np.int8)


class _Collection(msgspec.Struct):
    """Other keys are let be, so that the body of a prediction request is a valid file."""

    graphs: list[msgspec.Raw]
    nodes: list[int] | None = None
    pairs: list[list[int]] | None = None
    feature_names: list[str] | None = None
    class_names: list[str] | None = None


class _NodeLink(msgspec.Struct):
    nodes: list[dict[str, Any]]
    edges: list[dict[str, Any]] | None = None
    links: list[dict[str, Any]] | None = None  # the name before NetworkX 3.6
    directed: bool = False
    graph: dict[str, Any] = {}


def json_file_arrays(
    data: bytes, name: str, options: ReadOptions, limits: GraphLimits
) -> dict[str, Any]:
    collection = _collection(data.removeprefix(codecs.BOM_UTF8), name, limits)
    limits.check("graphs", len(collection.graphs))
    raws = collection.graphs
    if raws and (_fields(raws[0], 0).keys() & {"nodes", "x"}) == {"nodes"}:
        return _node_link_arrays(raws, name, options, limits)
    graphs = [_graph(raw, index, options.ignore) for index, raw in enumerate(raws)]
    names = {key: getattr(collection, key) for key in ("feature_names", "class_names")}
    arrays = json_arrays(graphs, collection.nodes, collection.pairs)
    return arrays | {key: value for key, value in names.items() if value is not None}


def _check_size(data: bytes, limits: GraphLimits) -> None:
    """Bounds what parsing would build, without parsing."""
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    codes = np.frombuffer(structure, dtype=np.uint8)
    steps = _DEPTH_STEP[codes]
    steps[np.logical_xor.accumulate(codes == ord('"'))] = 0
    limits.check("json_values", data.count(b",") + int(np.count_nonzero(steps > 0)))
    # The sum passes the limit long before it wraps around.
    limits.check("json_depth", int(steps.cumsum(dtype=np.int8).max(initial=0)))


def _collection(data: bytes, name: str, limits: GraphLimits) -> _Collection:
    _check_size(data, limits)
    try:
        documents = _DOCUMENTS.decode_lines(data)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{name} is not valid JSON{_locate(data, str(error))}") from None
    if len(documents) == 1 and isinstance(documents[0], list):
        return _Collection(documents[0])
    if len(documents) == 1 and "graphs" in documents[0]:
        return _decode(data, _Collection, name)
    return _Collection([msgspec.Raw(msgspec.json.encode(document)) for document in documents])


def _locate(data: bytes, message: str) -> str:
    if (found := re.search(r"\(byte (\d+)\)", message)) is None:
        return f": {message}."
    at = int(found[1])
    line, near = data.count(b"\n", 0, at) + 1, data[max(at - 30, 0) : at + 15]
    hint = " JSON has no NaN or Infinity." if b"NaN" in near or b"Inf" in near else ""
    return f" at line {line}, byte {at}, near {near.decode(errors='replace')!r}.{hint}"


def _fields(raw: msgspec.Raw, index: int) -> dict[str, msgspec.Raw]:
    return _decode(raw, dict[str, msgspec.Raw], f"graphs[{index}]")


def _graph(raw: msgspec.Raw, index: int, ignore: list[str]) -> GraphJson:
    if ignore:
        kept = {key: value for key, value in _fields(raw, index).items() if key not in ignore}
        raw = msgspec.Raw(msgspec.json.encode(kept))
    return _decode(raw, GraphJson, f"graphs[{index}]")


def _decode(data: bytes | msgspec.Raw, kind: type[T], place: str) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{place}: {error}.") from None


def _node_link_arrays(
    graphs: list[msgspec.Raw], name: str, options: ReadOptions, limits: GraphLimits
) -> dict[str, Any]:
    from core.graphs.networks import Networks

    networks = Networks(name, options, limits)
    for index, raw in enumerate(graphs):
        graph = _decode(raw, _NodeLink, f"graphs[{index}]")
        if (edges := graph.links if graph.edges is None else graph.edges) is None:
            raise InputError(f"graphs[{index}] needs a list named edges or links. It may be empty.")
        networks.add(graph.nodes, edges, [not graph.directed] * len(edges))
        networks.end_graph(graph.graph)
    return networks.arrays()
