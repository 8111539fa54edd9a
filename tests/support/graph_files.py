"""One labelled data set, written in every format that the service reads."""

import io
import json
import zipfile

import numpy as np
import pyarrow as pa
import torch
from pyarrow import csv, parquet
from torch_geometric.data import Data, InMemoryDataset

from core.graphs import from_arrays, write_npz
from core.graphs.graphs import offsets


def rings(count, nodes=18, features=4, seed=0):
    """Undirected rings of `nodes` nodes on average, with labels 0 and 1 in turn."""
    random = np.random.default_rng(seed)
    sizes = random.integers(3, 2 * nodes - 2, count)
    ptr = offsets(sizes)
    rows = np.arange(ptr[-1])
    following = rows + 1
    following[ptr[1:] - 1] = ptr[:-1]
    return from_arrays(
        {
            "x": random.normal(size=(len(rows), features)).round(4),
            "edge_index": np.array([[rows, following], [following, rows]]).reshape(2, -1),
            "ptr": ptr,
            "y": np.arange(count) % 2,
        }
    )


def each(graphs):
    """The x, edge_index and label of each graph, numbered from 0."""
    x, ptr, edge_ptr = graphs.x.astype(float).round(4), graphs.ptr, graphs.edge_ptr
    for i, label in enumerate(graphs.y.tolist()):
        edge_index = graphs.edge_index[:, edge_ptr[i] : edge_ptr[i + 1]] - ptr[i]
        yield x[ptr[i] : ptr[i + 1]], edge_index, label


def data_list(graphs):
    return [
        Data(x=torch.tensor(x).float(), edge_index=torch.tensor(edges), y=torch.tensor([y]))
        for x, edges, y in each(graphs)
    ]


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def saved(write, *args):
    """The bytes that `write(*args, file)` writes."""
    buffer = io.BytesIO()
    write(*args, buffer)
    return buffer.getvalue()


def json_lines(graphs):
    for x, edges, y in each(graphs):
        yield json.dumps({"x": x.tolist(), "edge_index": edges.tolist(), "y": y})


def node_link_lines(graphs):
    for x, edges, y in each(graphs):
        nodes = [{"id": node, "x": row} for node, row in enumerate(x.tolist())]
        links = [{"source": a, "target": b} for a, b in edges.T.tolist() if a < b]
        yield json.dumps({"directed": False, "graph": {"y": y}, "nodes": nodes, "edges": links})


def graphml_lines(graphs):
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    yield '<key id="y" for="graph" attr.name="y" attr.type="int"/>'
    for i in range(graphs.x.shape[1]):
        yield f'<key id="d{i}" for="node" attr.name="f{i}" attr.type="double"/>'
    for x, edges, y in each(graphs):
        yield f'<graph edgedefault="undirected"><data key="y">{y}</data>'
        for node, row in enumerate(x.tolist()):
            cells = "".join(f'<data key="d{i}">{value}</data>' for i, value in enumerate(row))
            yield f'<node id="n{node}">{cells}</node>'
        yield from (f'<edge source="n{a}" target="n{b}"/>' for a, b in edges.T.tolist() if a < b)
        yield "</graph>"
    yield "</graphml>"


def tables(graphs):
    owner = np.repeat(np.arange(graphs.count), np.diff(graphs.ptr))
    local = np.arange(len(owner)) - graphs.ptr[owner]
    sources, targets = graphs.edge_index
    features = {f"f{i}": column for i, column in enumerate(graphs.x.T)}
    edges = {"graph_id": owner[sources], "source": local[sources], "target": local[targets]}
    return {
        "nodes": pa.table({"graph_id": owner, "node_id": local} | features),
        "edges": pa.table(edges),
        "graphs": pa.table({"graph_id": np.arange(graphs.count), "label": graphs.y}),
    }


def zipped_tables(graphs, suffix, write):
    return zipped({f"{name}.{suffix}": saved(write, t) for name, t in tables(graphs).items()})


def tu_files(graphs):
    def lines(columns):
        table = pa.table({str(i): column for i, column in enumerate(columns)})
        return saved(csv.write_csv, table).split(b"\n", 1)[1].replace(b",", b", ")

    return {
        "RINGS/raw/RINGS_A.txt": lines(graphs.edge_index + 1),
        "RINGS/raw/RINGS_graph_indicator.txt": lines([tables(graphs)["nodes"][0].to_numpy() + 1]),
        "RINGS/raw/RINGS_graph_labels.txt": lines([2 * graphs.y - 1]),
        "RINGS/raw/RINGS_node_attributes.txt": lines(graphs.x.T),
    }


def _bytes(make):
    return lambda graphs, path: path.write_bytes(make(graphs))


def _lines(make):
    return lambda graphs, path: path.write_text("\n".join(make(graphs)))


WRITERS = {
    "graphs.npz": write_npz,
    "data.pt": lambda graphs, path: InMemoryDataset.save(data_list(graphs), str(path)),
    "list.pt": lambda graphs, path: torch.save(data_list(graphs), path),
    "graphs.json": lambda graphs, path: path.write_text(f"[{','.join(json_lines(graphs))}]"),
    "graphs.jsonl": _lines(json_lines),
    "node-link.jsonl": _lines(node_link_lines),
    "graphs.graphml": _lines(graphml_lines),
    "tu.zip": _bytes(lambda graphs: zipped(tu_files(graphs))),
    "csv.zip": _bytes(lambda graphs: zipped_tables(graphs, "csv", csv.write_csv)),
    "parquet.zip": _bytes(lambda graphs: zipped_tables(graphs, "parquet", parquet.write_table)),
}
