"""GraphML, with any number of graphs in one file."""

from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from core.graphs.limits import GraphLimits
from core.graphs.networks import Networks, Record
from core.graphs.options import ReadOptions
from ugprompt.errors import InputError

_PIECE_BYTES = 1 << 14
_TAGS = {
    prefix + tag: tag
    for prefix in ("", "{http://graphml.graphdrawing.org/xmlns}")
    for tag in ("key", "graph", "node", "edge", "data", "hyperedge")
}
_UNSUPPORTED = "GraphML's hyperedges and nested graphs are not supported."


def graphml_arrays(
    data: bytes, name: str, options: ReadOptions, limits: GraphLimits
) -> dict[str, Any]:
    if b"<!ENTITY" in data:
        raise InputError(f"{name} defines XML entities, which GraphML has no need of.")
    limits.check("json_values", data.count(b"<") - data.count(b"</"))
    reader = _Reader(Networks(name, options, limits))
    # The tree is emptied as it grows, which takes half the time of an event for every element.
    builder = TreeBuilder()
    document, parser = builder.start("document", {}), XMLParser(target=builder)
    try:
        for start in range(0, len(data), _PIECE_BYTES):
            parser.feed(data[start : start + _PIECE_BYTES])
            for root in document:
                reader.drain(root, whole=False)
        parser.close()
    except InputError:
        raise
    except (ParseError, LookupError, ValueError) as error:  # the last two: unknown encodings
        raise InputError(f"{name} is not well-formed GraphML: {error}") from None
    reader.drain(document[0], whole=True)
    return reader.networks.arrays()


class _Reader:
    def __init__(self, networks: Networks) -> None:
        self.networks = networks
        self._names: dict[str | None, str] = {}
        self._graph_data: list[Element] = []

    def drain(self, root: Element, whole: bool) -> None:
        """Takes what has been parsed. Until the end, each last child may still be growing."""
        for element in _take(root, whole):
            if (tag := _TAGS.get(element.tag)) == "key":
                self._declare(element)
            elif tag == "graph":
                self._drain_graph(element, whole=True)
                record = self._record(self._graph_data)
                self.networks.end_graph({"id": element.get("id")} | record)
                self._graph_data = []
        if len(root) and _TAGS.get(root[0].tag) == "graph":
            self._drain_graph(root[0], whole=False)

    def _drain_graph(self, graph: Element, whole: bool) -> None:
        nodes, edges, both_ways = [], [], []
        usual = "true" if graph.get("edgedefault") == "directed" else "false"
        for element in _take(graph, whole):
            if (tag := _TAGS.get(element.tag)) == "node":
                nodes.append(record := self._record(element))
                record["id"] = element.get("id")
            elif tag == "edge":
                edges.append(record := self._record(element))
                record["source"], record["target"] = element.get("source"), element.get("target")
                both_ways.append(element.get("directed", usual) not in ("true", "1"))
            elif tag == "data":
                self._graph_data.append(element)
            elif tag == "hyperedge":
                raise InputError(_UNSUPPORTED)
        self.networks.add(nodes, edges, both_ways)

    def _record(self, children: Iterable[Element]) -> Record:
        record = {}
        for child in children:
            if name := self._names.get(child.get("key")):
                record[name] = child.text
            elif _TAGS.get(child.tag) == "graph":
                raise InputError(_UNSUPPORTED)
        return record

    def _declare(self, key: Element) -> None:
        """A key without a name holds an editor's drawing."""
        if (name := key.get("attr.name")) is None or key.get("id") is None:
            return
        self._names[key.get("id")] = name
        if (default := key.findtext("{*}default")) is not None:
            for kind, values in self.networks.defaults.items():
                if key.get("for", "all") in (kind, "all"):
                    values[name] = default


def _take(parent: Element, whole: bool) -> list[Element]:
    children = parent[:] if whole else parent[:-1]
    del parent[: len(children)]
    return children
