"""Tells the format of an uploaded file, and reads it.

The readers are imported when a file needs them, as some bring large libraries.
"""

import codecs
import gzip
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

from core.graphs.archives import open_archive
from core.graphs.arrays import ARRAY_NAMES, from_arrays
from core.graphs.edges import add_reverse_edges
from core.graphs.graphs import Graphs
from core.graphs.json_files import json_file_arrays
from core.graphs.labels import with_classes
from core.graphs.limits import DEFAULT_LIMITS, MIB, GraphLimits
from core.graphs.npz import load_arrays
from core.graphs.options import DEFAULT_OPTIONS, ReadOptions
from core.graphs.tu import PARTS, tu_arrays
from ugprompt.errors import InputError

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq")
_FORMATS = (
    "Send .npz, .pt, JSON, JSON Lines, GraphML, a SMILES table, or a .zip with a TUDataset folder "
    "or with tables named nodes and edges (CSV or Parquet)."
)
Members = dict[PurePosixPath, zipfile.ZipInfo]


def read_graphs(
    path: Path,
    filename: str,
    options: ReadOptions = DEFAULT_OPTIONS,
    limits: GraphLimits = DEFAULT_LIMITS,
) -> Graphs:
    with path.open("rb") as file:
        start = file.read(4)
    if start in (b"PK\x03\x04", b"PK\x05\x06") or filename.lower().endswith((".npz", ".zip")):
        arrays = _archive_arrays(path, options, limits)
    elif start.startswith(b"\x1f\x8b"):
        arrays = _file_arrays(_gunzip(path, limits), filename.removesuffix(".gz"), options, limits)
    else:
        limits.check("unpacked_bytes", path.stat().st_size)
        arrays = _file_arrays(path.read_bytes(), filename, options, limits)
    graphs = from_arrays(with_classes(arrays, options.classes), limits)
    return add_reverse_edges(graphs) if options.add_reverse_edges else graphs


def _file_arrays(
    data: bytes, name: str, options: ReadOptions, limits: GraphLimits
) -> dict[str, Any]:
    start = data[:1024].removeprefix(codecs.BOM_UTF8).lstrip()[:1]
    if not data:
        raise InputError(f"{name} is empty.")
    if name.lower().endswith(_TABLE_SUFFIXES) or data.startswith(b"PAR1"):
        from core.graphs.smiles import SMILES_COLUMNS, smiles_arrays
        from core.graphs.table_files import read_table

        return smiles_arrays(read_table(data, name, SMILES_COLUMNS, options, limits))
    if start in (b"{", b"["):
        return json_file_arrays(data, name, options, limits)
    if start == b"<":
        from core.graphs.graphml import graphml_arrays

        return graphml_arrays(data, name, options, limits)
    raise InputError(f"The format of {name} is unknown, or its text is not UTF-8. {_FORMATS}")


def _archive_arrays(path: Path, options: ReadOptions, limits: GraphLimits) -> dict[str, Any]:
    with open_archive(path, limits) as archive:
        members = {
            name: member
            for member in archive.infolist()
            if not member.is_dir()
            # macOS adds hidden twins of the files.
            and not (name := PurePosixPath(member.filename.replace("\\", "/"))).name.startswith(".")
        }
        if any(name.suffix == ".npy" for name in members):
            return load_arrays(path, limits, ARRAY_NAMES.difference(options.ignore))
        if any(name.name == "data.pkl" for name in members):
            from core.graphs.pyg import pyg_arrays

            return pyg_arrays(path, options, limits)
        if edge_list := _only([name for name in members if name.name.endswith("_A.txt")]):
            prefix = edge_list.name.removesuffix("A.txt")
            names = {part: edge_list.with_name(f"{prefix}{part}.txt") for part in PARTS}
            parts = {part: archive.read(members[n]) for part, n in names.items() if n in members}
            return tu_arrays(parts, options, limits)
        if (
            len(members) == 1
            and not _table_name(members, "node")
            and not _table_name(members, "edge")
        ):
            ((name, member),) = members.items()
            return _file_arrays(archive.read(member), name.name, options, limits)
        return _zipped_table_arrays(archive, members, options, limits)


def _zipped_table_arrays(
    archive: zipfile.ZipFile, members: Members, options: ReadOptions, limits: GraphLimits
) -> dict[str, Any]:
    from core.graphs.table import Table
    from core.graphs.table_files import read_table
    from core.graphs.tables import GRAPH_COLUMNS, NODE_COLUMNS, SOURCE_COLUMNS, table_arrays

    def read(name: PurePosixPath, keys: tuple[str, ...]) -> Table:
        return read_table(archive.read(members[name]), name.name, keys, options, limits)

    nodes, edges, graphs = (_table_name(members, kind) for kind in ("node", "edge", "graph"))
    if nodes is None or edges is None:
        raise InputError(f"The archive holds {[name.name for name in members][:10]}. {_FORMATS}")
    return table_arrays(
        read(nodes, (options.id_column,) if options.id_column else NODE_COLUMNS),
        read(edges, SOURCE_COLUMNS),
        None if graphs is None else read(graphs, (*GRAPH_COLUMNS, "id")),
    )


def _table_name(members: Members, kind: str) -> PurePosixPath | None:
    """Such as nodes.csv, Node.tsv or cora_nodes.parquet."""
    tables = [name for name in members if name.suffix.lower() in _TABLE_SUFFIXES]
    return _only([name for name in tables if name.stem.lower().endswith((kind, f"{kind}s"))])


def _only(names: list[PurePosixPath]) -> PurePosixPath | None:
    if len(names) > 1:
        raise InputError(f"The archive holds both {names[0]} and {names[1]}. Send one data set.")
    return names[0] if names else None


def _gunzip(path: Path, limits: GraphLimits) -> bytes:
    """A gzip file does not say how large it is, so it is measured before it is kept."""
    try:
        with path.open("rb") as packed, gzip.open(packed) as file:
            while file.read(16 * MIB):
                limits.check_unpacked(file.tell(), packed.tell())
            file.rewind()
            return file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"This is not a whole .gz file: {error}") from None
