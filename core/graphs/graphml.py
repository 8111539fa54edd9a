"""GraphML, with any number of graphs in one file."""

import io
from typing import Any
from xml.etree import ElementTree

from core.graphs.limits import GraphLimits
from core.graphs.networks import Networks, Record
from core.graphs.options import ReadOptions
from ugprompt.errors import InputError

_NAMESPACE = "{http://graphml.graphdrawing.org/xmlns}"
_TAGS = {
    prefix + tag: tag
    for prefix in ("", _NAMESPACE)
    for tag in ("key", "graph", "node", "edge", "hyperedge")
}


def graphml_arrays(
    data: bytes, name: str, options: ReadOptions, limits: GraphLimits
) -> dict[str, Any]:
    if b"<!ENTITY" in data:
        raise InputError(f"{name} defines XML entities, which GraphML has no need of.")
    limits.check("json_values", data.count(b"<") - data.count(b"</"))
    networks = Networks(name, options, limits)
    try:
        _read(data, networks)
    except InputError:
        raise
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two: encodings
        raise InputError(f"{name} is not well-formed GraphML: {error}") from None
    return networks.arrays()


def _read(data: bytes, networks: Networks) -> None:
    names: dict[str | None, str] = {}
    defaults: dict[str, Record] = {"graph": {}, "node": {}, "edge": {}}
    nodes: list[Record] = []
    edges: list[Record] = []
    directed: list[str | None] = []
    for _, element in ElementTree.iterparse(io.BytesIO(data)):
        if (tag := _TAGS.get(element.tag)) is None:
            continue
        if tag == "key":
            _declare(element, names, defaults)
            continue
        if tag == "hyperedge" or (tag == "node" and _holds_graph(element)):
            raise InputError("GraphML's hyperedges and nested graphs are not supported.")
        record = {names[key]: child.text for child in element if (key := child.get("key")) in names}
        if defaults[tag]:
            record |= {key: value for key, value in defaults[tag].items() if key not in record}
        if tag == "node":
            record["id"] = element.get("id")
            nodes.append(record)
        elif tag == "edge":
            record["source"], record["target"] = element.get("source"), element.get("target")
            edges.append(record)
            directed.append(element.get("directed"))
        else:
            usual = "true" if element.get("edgedefault") == "directed" else "false"
            both_ways = [(given or usual) not in ("true", "1") for given in directed]
            graph = record if element.get("id") is None else {"id": element.get("id")} | record
            networks.add(graph, nodes, edges, both_ways)
            nodes, edges, directed = [], [], []
        element.clear()


def _holds_graph(node: ElementTree.Element) -> bool:
    return len(node) > 0 and node[-1].tag.endswith("graph")


def _declare(
    key: ElementTree.Element, names: dict[str | None, str], defaults: dict[str, Record]
) -> None:
    """A key without a name holds an editor's drawing."""
    if (name := key.get("attr.name")) is None or key.get("id") is None:
        return
    names[key.get("id")] = name
    if (default := key.findtext("{*}default")) is not None:
        for kind, values in defaults.items():
            if key.get("for", "all") in (kind, "all"):
                values[name] = default
