"""The .npz layout: what the client sends, and the form in which graphs are stored."""

import io
import math
import zipfile
from collections.abc import Container
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from core.graphs.archives import open_archive
from core.graphs.arrays import ARRAY_NAMES, NAME_LISTS, from_arrays
from core.graphs.graphs import Graphs
from core.graphs.limits import DEFAULT_LIMITS, MIB, GraphLimits
from ugprompt.errors import InputError
from ugprompt.npz import FORMAT, sparse_arrays

_PREAMBLE_BYTES = 10  # the magic string, the version and the length of the header


def read_npz(source: Path | bytes, limits: GraphLimits = DEFAULT_LIMITS) -> Graphs:
    return from_arrays(load_arrays(source, limits), limits)


def write_npz(graphs: Graphs, path: Path) -> None:
    """Equal graphs give equal bytes."""
    arrays: dict[str, Any] = {"format": FORMAT}
    arrays |= {"x": graphs.x} if isinstance(graphs.x, np.ndarray) else sparse_arrays(graphs.x)
    for name in ("edge_index", "ptr", "edge_attr", "edge_weight", "nodes", "pairs", "y"):
        if (array := getattr(graphs, name)) is not None:
            arrays[name] = array
    for name in NAME_LISTS:
        if (names := getattr(graphs, name)) is not None:
            arrays[name] = np.array([text.encode() for text in names], dtype=np.bytes_)
    with path.open("wb") as file:
        np.savez(file, **arrays)


def load_arrays(
    source: Path | bytes, limits: GraphLimits = DEFAULT_LIMITS, names: Container[str] = ARRAY_NAMES
) -> dict[str, np.ndarray]:
    """Those of the named arrays that the file holds.

    `np.load` would allocate whatever a header claims, and is several times slower on a request.
    """
    with open_archive(source, limits) as archive:
        arrays = {
            name: _read_array(archive, member, name)
            for member in archive.infolist()
            if (name := member.filename.removesuffix(".npy")) in names or name == "format"
        }
    version = arrays.pop("format", None)
    if version is not None and (version.size != 1 or version.dtype.kind != "i" or version > FORMAT):
        raise InputError(f"The array format must be {FORMAT}, the version that this server reads.")
    return arrays


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> np.ndarray:
    with archive.open(member) as file:
        header = file.read(_PREAMBLE_BYTES)
        header += file.read(int.from_bytes(header[-2:], "little"))
        try:
            shape, fortran_order, dtype = _parse_header(header)
        except Exception:  # NumPy passes on whatever Python's own parser raises
            raise InputError(f"{name} is not an array of numbers or text in .npy format.") from None
        if dtype.hasobject:
            raise InputError(
                f"{name} holds Python objects, which are never unpickled. Save it as numbers or "
                "as text, with `.astype(float)` or `.astype(str)`."
            )
        size = math.prod(shape) * dtype.itemsize
        if size != member.file_size - len(header):
            raise InputError(f"{name} claims the shape {list(shape)}, which its size belies.")
        return np.ndarray(shape, dtype, _read(file, size), order="F" if fortran_order else "C")


@lru_cache(maxsize=1024)
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    file = io.BytesIO(header)
    npy.read_magic(file)
    shape, fortran_order, dtype = npy.read_array_header_1_0(file)
    plain = dtype.itemsize and dtype.kind != "V"
    if not plain or len(shape) > 8 or not all(type(n) is int and 0 <= n < 1 << 32 for n in shape):
        raise ValueError(header)
    np.broadcast_shapes(shape)  # raises if the sides overflow, even where one of them is 0
    return shape, fortran_order, dtype


def _read(file: IO[bytes], size: int) -> bytearray:
    """In pieces, so that a large array is not held twice."""
    data = bytearray()
    while len(data) < size:
        if not (piece := file.read(min(size - len(data), MIB))):
            raise EOFError("an array ends early")
        data += piece
    return data
