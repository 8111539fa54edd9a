"""Whatever a file holds, a reader gives sound graphs or raises one of our own errors."""

import io
import json
import random
import zipfile

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from pyarrow import parquet

from core.graphs import read_npz, write_npz
from core.graphs.arrays import ARRAY_NAMES
from tests.support.graph_files import WRITERS, rings, saved, zipped
from ugprompt.errors import InputError
from ugprompt.npz import DATA_FIELDS, to_bytes

EXAMPLES = 150
seeded = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
PIECES = [
    b"",
    b"-",
    b"0",
    b"9" * 20,
    b"1e999",
    b"nan",
    b"null",
    *(bytes([c]) for c in b'\0\xff\n,;."[]{}<>'),
]
GRAPH = {"x": [[1, 2], [3, 4]], "edge_index": [[0], [1]]}
NETWORK = {"nodes": [{"id": 0, "f": 1}, {"id": 1, "f": 2}], "edges": [{"source": 0, "target": 1}]}

scalars = st.one_of(
    st.integers(-2, 3), st.integers(), st.floats(), st.text(max_size=3), st.none(), st.booleans()
)
keys = st.sampled_from(
    [*sorted(ARRAY_NAMES), "id", "f", "source", "target", "graph", "weight", "label"]
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=2),
    max_leaves=6,
)
shapes = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
small_arrays = hnp.arrays(np.int64, shapes, elements=st.integers(-1, 3))
arrays = small_arrays | hnp.arrays(hnp.scalar_dtypes() | hnp.unicode_string_dtypes(), shapes)
options = st.fixed_dictionaries(
    {}, optional={"classes": st.just(["0", "1"]), "add_reverse_edges": st.just(True)}
)


@pytest.fixture
def survive(read, tmp_path):
    def survive(name, content, **options):
        try:
            graphs = read(name, content, featurization="ogb", **options)
        except InputError as error:
            assert b"\0" not in str(error).encode()
            return False
        write_npz(graphs, tmp_path / "stored")
        read_npz(tmp_path / "stored")  # passes every check once more
        assert graphs.take([0]).count == 1
        return True

    return survive


def damage(content, chance):
    if content.startswith(b"PK") and chance.random() < 0.8:  # inside, past the checksums
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        name = chance.choices(list(files), [len(data) for data in files.values()])[0]
        return zipped(files | {name: damage(files[name], chance)})
    at = chance.randrange(len(content))
    piece = chance.choice([chance.choice(PIECES), chance.randbytes(1)])
    return content[:at] + piece + content[at + chance.choice([0, 1, len(piece), 9, 10**6]) :]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*WRITERS, "smiles.csv"])
def test_a_damaged_file(survive, tmp_path, name):
    if name in WRITERS:
        WRITERS[name](rings(2, nodes=3, features=2), tmp_path / name)
    else:
        (tmp_path / name).write_text("id;smiles;label\na;CC(=O)O;0\nb;c1ccccc1[N+];1\n")
    content, chance = (tmp_path / name).read_bytes(), random.Random(name)
    assert survive(name, content)
    assert not all([survive(name, damage(content, chance)) for _ in range(EXAMPLES)])  # noqa: C419


@seeded
@given(
    st.booleans(),
    st.dictionaries(st.sampled_from(sorted(ARRAY_NAMES)), arrays, max_size=2),
    options,
)
def test_any_arrays(survive, dense, change, options):
    x = {"x_data": [1], "x_indices": [0], "x_indptr": [0, 1, 1], "x_shape": [2, 2]}
    base = GRAPH if dense else x | {"edge_index": [[0], [1]]}
    survive("a.npz", to_bytes(base | change), **options)


@seeded
@given(st.lists(st.dictionaries(keys, values, max_size=2), max_size=2), options)
def test_any_json_graphs(survive, changes, options):
    survive("a.json", json.dumps([GRAPH | change for change in changes]), **options)


@seeded
@given(*[st.dictionaries(keys, values, max_size=2)] * 3, options)
def test_any_node_link_attributes(survive, graph, node, edge, options):
    nodes, edges = [NETWORK["nodes"][0] | node, NETWORK["nodes"][1]], [NETWORK["edges"][0] | edge]
    survive("a.json", json.dumps({"graph": graph, "nodes": nodes, "edges": edges}), **options)


@seeded
@given(
    st.lists(
        st.dictionaries(
            st.sampled_from(DATA_FIELDS), small_arrays.map(torch.tensor) | values, max_size=2
        ),
        max_size=2,
    ),
    options,
)
def test_any_saved_objects(survive, changes, options):
    graph = {name: torch.tensor(value) for name, value in GRAPH.items()}
    survive("a.pt", saved(torch.save, [graph | change for change in changes]), **options)


@pytest.mark.parametrize("name", ["id", "f", "label", "graph"])
@pytest.mark.parametrize(
    "cells",
    [
        [None, None],
        [b"\xff", b""],
        [[], []],
        [["a"], ["b"]],
        [{"a": 1}, {"a": 2}],
        np.array([0, 1], "M8[s]"),
    ],
    ids=str,
)
def test_any_parquet_column(survive, name, cells):
    nodes = saved(parquet.write_table, pa.table({"id": [0, 1], "f": [1, 2]} | {name: cells}))
    survive("a.zip", zipped({"nodes.parquet": nodes, "edges.csv": "source,target\n0,1"}))
