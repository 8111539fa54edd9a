"""Scores as a CSV or Parquet table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

TableFormat = Literal["csv", "parquet"]
FORMAT = 1
# Spreadsheets run a cell that starts so as a formula, quoted or not. The apostrophe is listed too,
# so that removing one leading apostrophe always gives the user's text back.
FORMULA_START = r"^(\s*[=+\-@]|['\t\r\n])"


def write_scores(
    path: Path,
    format: TableFormat,
    ids: Sequence[str] | Sequence[int] | np.ndarray | None,
    class_names: Sequence[str] | None,
    scores: np.ndarray,
    independent: bool = False,
) -> None:
    """Write `id`, `label` and a `score_CLASS` for each class; independent labels have no `label`.

    Without ids or names, items and classes are numbered from 0.
    """
    names = pa.array(class_names or range(scores.shape[1]))
    columns = [("id", pa.array(np.arange(len(scores)) if ids is None else ids))]
    if not independent:
        columns.append(("label", names.take(scores.argmax(1))))
    if format == "csv":
        columns = [(title, _inert(column)) for title, column in columns]
    for name, column in zip(names.to_pylist(), scores.T, strict=True):
        columns.append((f"score_{name}", pa.array(column)))
    titles, arrays = zip(*columns, strict=True)
    table = pa.table(list(arrays), names=titles, metadata={"ugprompt_format": str(FORMAT)})
    write = pyarrow.csv.write_csv if format == "csv" else pyarrow.parquet.write_table
    write(table, path)


def _inert(column: pa.Array) -> pa.Array:
    if not pa.types.is_string(column.type):
        return column
    return pc.replace_substring_regex(column, FORMULA_START, r"'\1", max_replacements=1)
