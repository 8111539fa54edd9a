import csv

import numpy as np
import pyarrow.parquet
import pytest

from core.reports.tables import write_scores

SCORES = np.array([[0.25, 0.75], [0.9, 0.1]], np.float32)


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\r=1", "'a"])
def test_a_formula_stays_text_in_csv(tmp_path, text):
    write_scores(tmp_path / "s", "csv", [text, 'a,"b"\né'], ["ok", text], SCORES)
    assert rows(tmp_path / "s") == [
        ["id", "label", "score_ok", f"score_{text}"],
        [f"'{text}", f"'{text}", "0.25", "0.75"],
        ['a,"b"\né', "ok", "0.9", "0.1"],
    ]


def test_parquet_keeps_text_and_scores_exactly(tmp_path):
    write_scores(tmp_path / "s", "parquet", ["=a", "b"], ["-", "+"], SCORES)
    assert pyarrow.parquet.read_table(tmp_path / "s").to_pydict() == {
        "id": ["=a", "b"],
        "label": ["+", "-"],
        "score_-": SCORES[:, 0].tolist(),
        "score_+": SCORES[:, 1].tolist(),
    }


def test_unnamed_independent_labels_are_numbered_and_have_no_winner(tmp_path):
    write_scores(tmp_path / "s", "csv", None, None, SCORES, independent=True)
    assert rows(tmp_path / "s")[:2] == [["id", "score_0", "score_1"], ["0", "0.25", "0.75"]]
