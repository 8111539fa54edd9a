import gzip
import io
import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pytest
import torch
from pyarrow import parquet

from core.graphs import GraphLimits
from core.graphs.limits import MIB
from tests.support.graph_files import WRITERS, rings, saved, zipped
from ugprompt.errors import InputError, LimitError
from ugprompt.npz import to_bytes

GRAPHS = rings(3, nodes=5)
SIZES = {
    "graphs": 3,
    "nodes": len(GRAPHS.x),
    "edges": GRAPHS.edge_index.shape[1],
    "features": 4,
    "feature_values": GRAPHS.x.size,
}
ZEROS = bytes(16 * MIB)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_passes_at_a_limit_and_is_refused_just_past_it(read, name, tmp_path):
    WRITERS[name](GRAPHS, tmp_path / name)
    content = (tmp_path / name).read_bytes()
    assert read(name, content, GraphLimits(**SIZES)).count == 3
    for limit, size in SIZES.items():
        with pytest.raises(LimitError, match=limit.replace("_", " ")):
            read(name, content, GraphLimits(**{limit: size - 1}))


@pytest.mark.parametrize(
    ("limit", "size", "name", "content"),
    [
        ("json_depth", 4, "a.json", '[{"id": "\\"[[[[", "x": [[1]], "edges": []}]'),
        ("json_values", 6, "a.json", '{"x": [1, 2, 3], "edges": []}'),
        ("name_characters", 3, "a.json", '{"id": "abc", "x": [1], "edges": []}'),
        ("name_characters", 3, "a.csv", "id,smiles\na,CCO"),
        ("table_cells", 4, "a.csv", "id,smiles\na,C\nb,N"),
        ("archive_members", 2, "a.npz", to_bytes({"x": [1], "edges": []})),
        ("unpacked_bytes", 264, "a.npz", to_bytes({"x": [1], "edges": []})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_limit_of_one_format_holds_exactly(read, limit, size, name, content):
    assert read(name, content, GraphLimits(**{limit: size}), featurization="ogb").count
    with pytest.raises(LimitError, match=limit.replace("_", " ")):
        read(name, content, GraphLimits(**{limit: size - 1}), featurization="ogb")


def zip_bomb():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("x.npy", "w") as member:
            for _ in range(17):
                member.write(ZEROS)
        archive.infolist()[0].file_size *= 8  # as gigabytes would, in an eighth of the time
    return buffer.getvalue()


def parquet_bomb():
    column = pa.DictionaryArray.from_arrays(np.zeros(5000, dtype=np.int8), ["C" * MIB])
    return saved(parquet.write_table, pa.table({"smiles": column}))


def lying_header():
    header = io.BytesIO()
    description = {"descr": "<f4", "fortran_order": False, "shape": (10**7, 100)}
    np.lib.format.write_array_header_1_0(header, description)
    return zipped({"x.npy": header.getvalue()})


def huge_sparse():
    parts = {"x_data": [1], "x_indices": [0], "x_indptr": [0, 1], "edge_index": []}
    return to_bytes(parts | {"x_shape": [1, 10**12]})


def wide_one_hot():
    files = {"T_A.txt": "", "T_graph_indicator.txt": "1\n1", "T_node_labels.txt": "0\n2000000000"}
    return zipped(files)


BOMBS = {
    "zip": zip_bomb,
    "gzip": lambda: gzip.compress(ZEROS) * 256,
    "parquet": parquet_bomb,
    "array header": lying_header,
    "sparse shape": huge_sparse,
    "one-hot": wide_one_hot,
    "stretched tensor": lambda: saved(torch.save, {"x": torch.ones(1, 1).expand(10**7, 100)}),
    "repeated tensor": lambda: saved(torch.save, [{"x": torch.ones(1000, 1000)}] * 2000),
    "nesting": lambda: "[" * 1_000_000,
}


@pytest.mark.parametrize("kind", BOMBS)
def test_a_small_file_that_stands_for_gigabytes_is_refused_in_little_memory(read, kind):
    content = BOMBS[kind]()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"past the limit|claims the shape"):
            read("upload", content, featurization="ogb")
        assert tracemalloc.get_traced_memory()[1] < 100 * MIB
    finally:
        tracemalloc.stop()
