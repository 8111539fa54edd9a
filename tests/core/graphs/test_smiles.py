import numpy as np
import pytest
from torch_geometric.utils import from_smiles

from tests.support.builders import packed
from ugprompt.errors import InputError

MOLECULES = ["Cl[C@H](/C=C/C)Br", "[Na+].[Cl-]", "c1ccccc1C(=O)[O-]", "C", "[CH2]C#N", "C/C=C\\C"]


def test_pyg_featurization_equals_from_smiles(read):
    found = read("a.csv", "\n".join(["SMILES", *MOLECULES]), featurization="pyg")
    expected = packed([from_smiles(text) for text in MOLECULES])
    for name in ("x", "edge_index", "edge_attr", "ptr"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    assert found.graph_ids == MOLECULES


def test_ogb_featurization_equals_what_ogb_1_3_6_gave(read):
    found = read("a.csv", "smiles\nCl[C@H](/C=C/C)Br.[Na+]", featurization="ogb")
    assert found.x[[1, 2, 6]].tolist() == [
        [5, 2, 4, 5, 1, 0, 2, 0, 0],
        [5, 0, 3, 5, 1, 0, 1, 0, 0],
        [10, 0, 0, 6, 0, 0, 5, 0, 0],
    ]
    assert found.edge_index[:, 4:6].tolist() == [[2, 3], [3, 2]]
    assert found.edge_attr[4:6].tolist() == [[1, 2, 0], [1, 2, 0]]


def test_the_featurization_is_never_guessed(read):
    with pytest.raises(InputError, match="option featurization"):
        read("a.csv", "smiles\nC")


def test_a_smiles_that_does_not_parse_is_reported_by_row_unless_skipped_on_request(read):
    table = "name;smiles;toxic\nwater;O;0\nbroken;C1CC;1\nnothing;;1\nethanol;CCO;1"
    with pytest.raises(InputError, match=r"2 of 4 .*row 3 \('C1CC'.*row 4"):
        read("a.csv", table, featurization="ogb")
    kept = read("a.csv", table, featurization="ogb", skip_invalid_smiles=True, label_column="toxic")
    assert (kept.graph_ids, kept.y.tolist()) == (["water", "ethanol"], [0, 1])
    assert kept.edge_index.tolist() == [[1, 2, 2, 3], [2, 1, 3, 2]]


def test_several_label_columns_are_independent_labels(read):
    found = read("a.csv", "smiles,a,b\nC,1,\nN,0,1.0", featurization="ogb", label_column=["a", "b"])
    assert (found.y.tolist(), found.class_names) == ([[1, -1], [0, 1]], ["a", "b"])
