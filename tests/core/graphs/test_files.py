import gzip
import json
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.io import read_tu_data
from torch_geometric.utils import from_networkx

from core.graphs import read_graphs
from core.scoring import score
from tests.support.builders import Stack
from tests.support.graph_files import WRITERS, data_list, json_lines, rings, saved, zipped
from ugprompt.errors import InputError

TU = {
    "T_A.txt": "2, 1\n1, 2\n1, 2\n2, 2\n4, 3\n",
    "T_graph_indicator.txt": "1\n1\n2\n2\n2\n",
    "T_graph_labels.txt": "2\n1\n",
    "T_node_labels.txt": "1, 0\n3, 1\n1, 1\n2, 0\n2, 0\n",
    "T_node_attributes.txt": " 0.5\n1e-2\n-3\n4\n5\n",
    "T_edge_labels.txt": "0\n1\n1\n0\n2\n",
}


@pytest.mark.parametrize("name", WRITERS)
def test_one_data_set_gets_pygs_scores_in_every_format(name, tmp_path):
    graphs, model = rings(7, features=6), Stack()
    WRITERS[name](graphs, tmp_path / "upload")
    found = read_graphs(tmp_path / "upload", name)
    expected = torch.cat([model(data.x, data.edge_index) for data in data_list(graphs)])
    np.testing.assert_allclose(score(model.frozen(), None, found), expected.softmax(1), atol=1e-6)
    assert found.y.tolist() == graphs.y.tolist()


@pytest.mark.parametrize("name", ["graphs.graphml", "node-link.jsonl"])
@pytest.mark.parametrize("graphs", [rings(700), rings(1, nodes=9000)], ids=["many", "large"])
def test_a_file_that_is_read_in_pieces_comes_out_whole(name, graphs, tmp_path):
    WRITERS[name](graphs, tmp_path / "upload")
    found = read_graphs(tmp_path / "upload", name)
    for field in ("x", "ptr", "y"):
        np.testing.assert_array_equal(getattr(found, field), getattr(graphs, field))
    assert sorted(found.edge_index.T.tolist()) == sorted(graphs.edge_index.T.tolist())


def test_a_file_may_be_compressed_or_lack_a_telling_name(read):
    text = "\n".join(json_lines(rings(3))).encode()
    assert read("a.jsonl.gz", gzip.compress(text)).count == 3
    assert read("a.zip", zipped({"d/a.jsonl": text, "__MACOSX/d/._a.jsonl": "x"})).count == 3
    assert read("blob", text).count == 3


def test_a_json_file_keeps_ids_and_names(read):
    graphs = [{"x": [1], "edges": [], "id": name, "y": y} for name, y in (("a", 1), (7, None))]
    names = {"feature_names": ["mass"], "class_names": ["no", "yes"]}
    found = read("a.json", "\ufeff" + json.dumps({"graphs": graphs} | names, indent=2))
    assert (found.graph_ids, found.y.tolist()) == (["a", "7"], [1, -1])
    assert {name: getattr(found, name) for name in names} == names


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"x": [1], "edges": []}\n{"x": [NaN]}', "line 2.*JSON has no NaN"),
        ("a.json", '[{"x": [1], "edges": [], "edge_weights": []}]', r"graphs\[0\].*edge_weights"),
        ("a.json", "[]", "no graphs"),
        ("a.json", "", "is empty"),
        ("a.npz", "text", "not a whole .npz"),
        ("a.pkl", b"\x80\x04K\x01.", "format of a.pkl is unknown"),
        ("edges.csv", "source,target\n0,1", "together in one .zip"),
        ("a.json", '{"nodes": [{"id": 1, "f": 1}], "links": [{"source": 1, "target": 2}]}', "'2'"),
        ("a.graphml", "<graphml><graph>", "not well-formed"),
        ("a.graphml", '<!DOCTYPE g [<!ENTITY a "b">]><graphml/>', "entities"),
        ("a.graphml", "<graphml><graph/></graphml>", "no nodes"),
        ("a.zip", zipped(TU | {"T_A.txt": "0, 1"}), "Line 1 of NAME_A.txt names node 0"),
        ("a.zip", zipped(TU | {"T_node_labels.txt": "1"}), "has 1 lines, but 5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_a_json_key_of_the_users_own_can_be_ignored(read):
    assert read("a.json", '{"x": [1], "edges": [], "note": {}}', ignore=["note"]).count == 1


def test_a_tu_folder_gives_the_tensors_that_pyg_gives(read, tmp_path):
    for name, text in TU.items():
        (tmp_path / name).write_text(text)
    expected, slices, _ = read_tu_data(str(tmp_path), "T")
    found = read("T.zip", zipped(TU))
    for name in ("x", "edge_attr", "y"):
        np.testing.assert_array_equal(getattr(found, name), expected[name])
    assert found.edge_index.tolist() == [[0, 1, 3], [1, 0, 2]]
    assert (found.ptr.tolist(), found.class_names) == (slices["x"].tolist(), ["1", "2"])
    assert read("T.zip", zipped(TU), use_node_attr=False).x.tolist() == expected.x[:, 1:].tolist()


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
@pytest.mark.parametrize("name", ["a.json", "a.graphml"])
def test_files_that_networkx_writes_give_the_graph_that_pyg_makes_of_it(read, kind, name):
    graph = kind(name="pond")
    for index, node in enumerate(["c", "a", 7, "alone"]):
        graph.add_node(node, size=index / 2, wet=index > 1, label="ab"[index % 2])
    graph.add_weighted_edges_from([("a", "c", 2.0), (7, 7, 3.0), (7, "a", 4.0), ("a", "c", 5.0)])
    as_json = json.dumps(nx.node_link_data(graph))
    found = read(name, as_json if name == "a.json" else saved(nx.write_graphml, graph))
    expected = from_networkx(graph, group_node_attrs=["size", "wet"])
    assert found.x.tolist() == expected.x.tolist()
    assert sorted(
        zip(*found.edge_index.tolist(), found.edge_weight.tolist(), strict=True)
    ) == sorted(zip(*expected.edge_index.tolist(), expected.weight.tolist(), strict=True))
    assert (found.graph_ids, found.node_ids) == (["pond"], ["c", "a", "7", "alone"])
    assert (found.y.tolist(), found.feature_names) == ([0, 1, 0, 1], ["size", "wet"])


def test_graphml_defaults_and_single_directed_edges_are_honoured(read):
    found = read(
        "a.graphml",
        """<graphml><key id="k" for="node" attr.name="mass"><default>9</default></key>
        <graph edgedefault="undirected"><edge source="a" target="b" directed="true"/>
        <node id="a"/><node id="b"><data key="k">2</data></node></graph></graphml>""",
    )
    assert (found.x.tolist(), found.edge_index.tolist()) == ([[9], [2]], [[0], [1]])


class Molecule(Data):
    pass


def test_a_pt_file_may_hold_a_subclass_with_other_attributes(read):
    data = Molecule(x=torch.eye(2), edge_index=torch.tensor([[0], [1]]), id="m", extra=np.ones(2))
    allowed = set(torch.serialization.get_safe_globals())
    found = read("a.pt", saved(torch.save, data))
    assert (found.x.tolist(), found.graph_ids) == ([[1, 0], [0, 1]], ["m"])
    assert set(torch.serialization.get_safe_globals()) == allowed


def test_a_pt_file_runs_nothing(read, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    with pytest.raises(InputError, match="list of PyG Data"):
        read("a.pt", saved(torch.save, [Trap()]))
    assert not (tmp_path / "sprung").exists()


def test_a_heterogeneous_graph_is_refused_by_name(read):
    with pytest.raises(InputError, match="heterogeneous"):
        read("a.pt", saved(torch.save, HeteroData(paper={"x": torch.ones(2, 1)})))


def test_importing_the_readers_loads_no_large_library():
    code = "import core.graphs, sys; print({'torch', 'pyarrow', 'rdkit'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
