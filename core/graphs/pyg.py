"""PyG's .pt files: a `Data`, a list of them, or an `InMemoryDataset`'s data.pt."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from core.graphs.limits import GraphLimits
from core.graphs.options import ReadOptions
from core.graphs.torch_files import Inert, load_saved
from core.graphs.values import as_indices
from ugprompt.errors import InputError
from ugprompt.npz import DATA_FIELDS, pack

_HOW = "Save a list of PyG Data with `torch.save(list(dataset), path)`, or use the Python client."


def pyg_arrays(path: Path, options: ReadOptions, limits: GraphLimits) -> dict[str, Any]:
    try:
        saved = load_saved(path, {})
    except Exception:
        raise InputError(f"This .pt file cannot be read safely. {_HOW}") from None
    collated = isinstance(saved, tuple) and len(saved) > 1 and isinstance(saved[1], dict | None)
    items = [saved[0]] if collated else saved if isinstance(saved, list | tuple) else [saved]
    limits.check("graphs", len(items))
    graphs = [_fields(item, index, options) for index, item in enumerate(items)]
    # A small file can name one tensor many times, or stretch one value with a stride of 0.
    size = sum(_size(value) for graph in graphs for value in graph.values())
    limits.check_unpacked(size, path.stat().st_size)
    try:
        if collated and saved[1] is not None:
            return _uncollate(graphs[0], saved[1], limits)
        return pack(graphs)
    except (TypeError, RuntimeError, OverflowError) as error:
        raise InputError(f"This .pt file holds a tensor of an unusual kind: {error}") from None


def _fields(item: Any, index: int, options: ReadOptions) -> dict[str, Any]:
    fields = item.state if isinstance(item, Inert) else item
    if isinstance(fields, dict) and "_global_store" in fields:
        raise InputError(f"graphs[{index}] is heterogeneous, which is not supported.")
    if isinstance(fields, dict) and isinstance(store := fields.get("_store"), Inert):
        fields = store.state.get("_mapping") if isinstance(store.state, dict) else None
    if not isinstance(fields, dict) or fields.get("x") is None:
        raise InputError(f"graphs[{index}] is not a graph with node features x. {_HOW}")
    if "adj_t" in fields and fields.get("edge_index") is None:
        raise InputError(f"graphs[{index}] has adj_t but no edge_index: omit `ToSparseTensor`.")
    names = [n for n in DATA_FIELDS if fields.get(n) is not None and n not in options.ignore]
    for name in names:
        values = fields[name] if isinstance(fields[name], list) else [fields[name]]
        plain = all(isinstance(value, str | int | float) for value in values)
        if not plain and not isinstance(fields[name], torch.Tensor):
            raise InputError(f"graphs[{index}].{name} must be a plain tensor.")
    return {name: fields[name] for name in names}


def _size(value: Any) -> int:
    """About the bytes that it takes as an array."""
    if isinstance(value, torch.Tensor):
        if value.layout == torch.strided:
            return value.nbytes
        return 8 * max(value.shape, default=0) + 16 * value._nnz()
    values = value if isinstance(value, list) else [value]
    return 8 * len(values) * max((len(v) for v in values if isinstance(v, str)), default=1)


def _uncollate(
    fields: dict[str, Any], slices: dict[str, Any], limits: GraphLimits
) -> dict[str, Any]:
    """A data set keeps all graphs in one `Data`, whose edges still number each graph from 0."""
    if fields.keys() & {"nodes", "pairs"}:
        raise InputError(f"A collated data set cannot have nodes or pairs. {_HOW}")
    arrays = pack(fields)
    if "id" in arrays:
        arrays["graph_ids"] = arrays.pop("id")
    ptr, edge_ptr = (_slices(slices, name, limits) for name in ("x", "edge_index"))
    counts = np.diff(edge_ptr)
    edges = arrays["edge_index"].size // 2 if "edge_index" in arrays else -1
    if (
        len(ptr) != len(edge_ptr)
        or not ((counts >= 0) & (counts <= edges)).all()
        or counts.sum() != edges
    ):
        raise InputError("The slices of the data set do not fit its edge_index.")
    return arrays | {"ptr": ptr, "edge_counts": counts}


def _slices(slices: dict[str, Any], name: str, limits: GraphLimits) -> np.ndarray:
    ptr = slices.get(name)
    if not isinstance(ptr, torch.Tensor) or ptr.ndim != 1:
        raise InputError(f"The data set has no slices for {name}. {_HOW}")
    limits.check("graphs", len(ptr) - 1)
    return as_indices(ptr.numpy(), "slices")
