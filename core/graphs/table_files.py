"""CSV and Parquet files as tables."""

import csv
import io
from collections import Counter
from collections.abc import Collection
from functools import reduce
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from core.graphs.limits import MIB, GraphLimits
from core.graphs.options import ReadOptions
from core.graphs.table import Table, column_key
from ugprompt.errors import InputError

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20  # how far down the header is sought
_ROW_BYTES = 8 * MIB


def read_table(
    data: bytes, name: str, keys: Collection[str], options: ReadOptions, limits: GraphLimits
) -> Table:
    """A text table starts at the first row that names one of the columns `keys`."""
    try:
        if data.startswith(b"PAR1"):
            return _read_parquet(data, name, options, limits)
        return _read_csv(data, name, keys, options, limits)
    except UnicodeDecodeError:
        raise InputError(f'{name} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except (pa.ArrowException, csv.Error, OSError) as error:
        raise InputError(f"{name} is not a readable table: {str(error)[:300]!r}") from None


def _read_csv(
    data: bytes, name: str, keys: Collection[str], options: ReadOptions, limits: GraphLimits
) -> Table:
    text = data.decode("utf-8-sig")
    delimiter, header_row, header, start = _find_header(text[:_ROW_BYTES], name, keys)
    limits.check("features", len(header) - 3)  # beside a graph, an id and a label
    # The last line break gives a table with no rows one that is empty.
    body = text[start:].encode() + b"\n"
    del text
    limits.check("table_cells", body.count(b"\n") * len(header))
    faults = []

    def skip_blank(row: arrow_csv.InvalidRow) -> str:
        faults.append(row if row.text.strip(f" {delimiter}") else row.number)
        return "skip" if isinstance(faults[-1], int) and len(faults) < 10_000 else "error"

    positions = [str(position) for position in range(len(header))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(body),
            arrow_csv.ReadOptions(column_names=positions, use_threads=False, block_size=_ROW_BYTES),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip_blank,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.large_string())),
        )
    except pa.ArrowInvalid:
        if not faults or isinstance(fault := faults[-1], int):
            raise
        raise InputError(
            f"{name}, row {header_row + fault.number} has {fault.actual_columns} cells, but the "
            f"header has {len(header)}: {fault.text[:100]!r}"
        ) from None
    blank = (pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)) for cells in table.columns)
    filled = pc.invert(reduce(pc.and_, blank))
    numbers = np.delete(np.arange(len(table) + len(faults)), np.array(faults, dtype=np.int64) - 1)
    rows = numbers[filled.to_numpy()] + header_row + 1
    columns = _named(table.filter(filled), header, name)
    usual_mark = None if delimiter == ";" else "."
    return Table(name, columns, lambda row: f"{name}, row {rows[row]}", options, limits, usual_mark)


def _find_header(head: str, name: str, keys: Collection[str]) -> tuple[str, int, list[str], int]:
    """The delimiter, and the header's row number, cells and end."""
    wanted = set(map(column_key, keys))
    found = []
    for delimiter in _DELIMITERS:
        lines = io.StringIO(head, newline="")
        try:
            for row, cells in enumerate(
                islice(csv.reader(lines, delimiter=delimiter), _TITLE_ROWS)
            ):
                if wanted.intersection(map(column_key, cells)):
                    found.append((delimiter, row + 1, cells, lines.tell()))
        except csv.Error:  # with the wrong delimiter, a wide row is one overlong cell
            continue
    if not found:
        raise InputError(
            f"{name} has no header row with a column named {' or '.join(keys)}. Node and edge "
            "tables go together in one .zip, as nodes.csv and edges.csv."
        )
    # A row with one filled cell is a title, unless nothing better follows.
    return min(found, key=lambda header: (sum(map(bool, header[2])) < 2, header[1]))


def _read_parquet(data: bytes, name: str, options: ReadOptions, limits: GraphLimits) -> Table:
    # The sizes in the column metadata go unused: asking for damaged ones aborts the process.
    metadata = parquet.read_metadata(pa.BufferReader(data))
    limits.check("table_cells", metadata.num_rows * metadata.num_columns)
    # One long text can stand for every row, so texts stay in their dictionary until measured.
    texts = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
    file = parquet.ParquetFile(pa.BufferReader(data), read_dictionary=texts)
    batches, size = [], 0
    for batch in file.iter_batches(use_threads=False):
        batch.validate(full=True)
        size += sum(map(_unpacked_bytes, batch.columns))
        limits.check_unpacked(size, len(data))
        batches.append(batch)
    table = pa.Table.from_batches(batches, file.schema_arrow)
    columns = _named(table, table.column_names, name)
    return Table(name, columns, lambda row: f"{name}, row {row + 1}", options, limits)


def _unpacked_bytes(column: pa.Array) -> int:
    if not pa.types.is_dictionary(column.type):
        return column.nbytes
    lengths = pc.binary_length(column.dictionary).take(column.indices)
    return column.indices.nbytes + pc.sum(lengths, min_count=0).as_py()


def _named(table: pa.Table, header: list[str], name: str) -> dict[str, pa.Array]:
    """Leaves out columns without a name, which is how pandas saves its row numbers."""
    named = [
        (title, column)
        for title, column in zip(map(str.strip, header), table.columns, strict=True)
        if title and not title.startswith(("Unnamed: ", "__index_level_"))
    ]
    for title, count in Counter(title for title, _ in named).items():
        if count > 1:
            raise InputError(f"{name} has {count} columns named {title!r}.")
    return {title: column.combine_chunks() for title, column in named}
