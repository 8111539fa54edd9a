import re

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.support.graph_files import saved, zipped
from ugprompt.errors import InputError

NODES = """graph_id,node_id,mass,charge
m2,007,1.5,0
m1,b,1234.5,-1
m2,7,0.25,1
m1,007,2,0
"""
EDGES = """graph_id,source,target,weight
m1,007,b,0.5
m2,7,007,2
"""


@pytest.fixture
def read_tables(read):
    def read_tables(nodes=NODES, edges=EDGES, graphs=None, **options):
        files = {"nodes.csv": nodes, "edges.csv": edges} | (
            {"graphs.csv": graphs} if graphs else {}
        )
        return read("tables.zip", zipped(files), **options)

    return read_tables


def german(text):
    return text.replace(",", ";").replace(".", ",")


AS_SAVED = {
    "plain": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": german,
    "quoted decimal commas": lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text),
    "thousands": lambda text: german(text).replace("1234", "1.234"),
    "thousands in French": lambda text: german(text).replace("1234", "1\xa0234"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "letter case": lambda text: text.replace("_id", " ID").replace("source", "SOURCE"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,,\n \n"),
    "title": lambda text: "Export of 4 May, draft\nSource\n\n" + text,
    "padded title": lambda text: "Nodes and edges;;;\n" + german(text),
    "spaces": lambda text: text.replace(",", " , "),
    "row numbers": lambda text: "," + text.strip().replace("\n", "\n0,"),
}


@pytest.mark.parametrize("way", AS_SAVED)
def test_tables_read_the_same_however_they_were_saved(read_tables, way):
    graphs = read_tables(AS_SAVED[way](NODES), AS_SAVED[way](EDGES))
    assert (graphs.graph_ids, graphs.node_ids) == (["m2", "m1"], ["007", "7", "b", "007"])
    assert graphs.x.tolist() == [[1.5, 0], [0.25, 1], [1234.5, -1], [2, 0]]
    assert (graphs.edge_index.tolist(), graphs.edge_weight.tolist()) == ([[1, 3], [0, 2]], [2, 0.5])
    assert graphs.feature_names == ["mass", "charge"]


@pytest.mark.parametrize(("mark", "value"), [(",", 1.25), (".", 1250)])
def test_a_number_that_reads_two_ways_needs_the_option(read_tables, mark, value):
    tables = "id;mass\na;1,250\nb;3", "source;target"
    with pytest.raises(InputError, match=r"nodes\.csv, row 2: mass is '1,250'.*option decimal"):
        read_tables(*tables)
    assert read_tables(*tables, decimal=mark).x.tolist() == [[value], [3]]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"nodes": "Title\n\n" + NODES + " \n\nm1,c,heavy,0"}, "row 10: mass is 'heavy'"),
        ({"nodes": NODES + "m1,c,,0"}, "nodes.csv, row 6: mass is ''"),
        ({"nodes": NODES + "m1,c,1e39,0"}, "row 6: mass is empty, NaN, infinite"),
        ({"nodes": NODES + 'm1,c,"1,5",0'}, "row 6: mass is '1,5'"),
        ({"nodes": NODES + "m1,c,1,5,0"}, "row 6 has 5 cells, but the header has 4"),
        ({"nodes": NODES + "m1,b,1,0"}, "row 6 repeats the id 'b'"),
        ({"nodes": NODES.replace("charge", "mass")}, "2 columns named 'mass'"),
        ({"nodes": NODES.replace("b", "é").encode("cp1252")}, "not UTF-8"),
        ({"edges": EDGES + "m2,b,7,1"}, "edges.csv, row 4: the graph 'm2' has no node 'b'"),
        ({"edges": EDGES + "m2,7,z,1"}, "row 4: target is 'z', but no node"),
        ({"edges": "source,target\nb,7"}, "give nodes and edges a column graph_id"),
        ({"graphs": "graph_id\nm1\nm2\nm3"}, "'m3' has no nodes"),
        ({"graphs": "graph_id\nm1"}, "row 2: graph_id is 'm2', but no graph"),
    ],
)
def test_a_fault_names_the_row_that_a_spreadsheet_shows(read_tables, tables, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_tables(**tables)


def test_a_table_of_graphs_gives_their_order_and_labels(read_tables):
    graphs = read_tables(graphs="Graph,Label\nm1,toxic\nm2,safe")
    assert (graphs.graph_ids, graphs.y.tolist()) == (["m1", "m2"], [1, 0])
    assert graphs.class_names == ["safe", "toxic"]


def test_options_choose_the_columns(read_tables):
    nodes = "user,city,a,b,fraud\nu,Oslo,1,2,1\nv,Rome,3,4,0"
    common = {"nodes": nodes, "edges": "from,to\nv,u", "id_column": "user", "label_column": "fraud"}
    assert read_tables(**common, features=["B", "a"]).x.tolist() == [[2, 1], [4, 3]]
    graphs = read_tables(**common, ignore=["city"], add_reverse_edges=True)
    assert (graphs.x.tolist(), graphs.y.tolist()) == ([[1, 2], [3, 4]], [1, 0])
    assert graphs.edge_index.tolist() == [[1, 0], [0, 1]]


def test_y_beside_x_is_a_coordinate(read_tables):
    graphs = read_tables("id,x,y\na,1,0\nb,2,1", "source,target")
    assert (graphs.x.tolist(), graphs.y) == ([[1, 0], [2, 1]], None)
    graphs = read_tables("id,x,y,mass,label\na,1,0,5,0", "source,target", ignore=["x", "y"])
    assert (graphs.x.tolist(), graphs.y.tolist()) == ([[5]], [0])


def test_a_parquet_column_of_lists_gives_the_features(read):
    nodes = pa.table({"id": ["a", "b"], "x": [[1, 2], [3, 4]], "y": [1.0, None], "note": ["", ""]})
    files = {"my_nodes.parquet": saved(parquet.write_table, nodes), "Edges.tsv": "src\tdst\nb\ta"}
    graphs = read("a.zip", zipped(files), classes=[0, 1])
    assert (graphs.x.tolist(), graphs.y.tolist()) == ([[1, 2], [3, 4]], [1, -1])
