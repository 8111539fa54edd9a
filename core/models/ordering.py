"""Decides which module plays which part in a stack, and in what order they run."""

import re
from itertools import pairwise, permutations

from core.models.blocks import Block, Built, mismatch
from ugprompt.errors import InputError

MAX_NAME_PATTERNS = 6


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _unknown_order(cause: str) -> InputError:
    return InputError(
        f"{cause}. List all modules in `architecture.order`, in the order they run.",
        "unknown_layer_order",
    )


def in_order(layers: list[Built], width_in: int | None = None) -> list[Built]:
    """Numbers order the names of one pattern; only widths can order `first` against `second`."""
    groups: dict[str, list[Built]] = {}
    for layer in layers:
        groups.setdefault(_pattern(layer.name), []).append(layer)
    if len(groups) < 2:
        return layers
    fitting = []
    if len(groups) <= MAX_NAME_PATTERNS:
        for arrangement in permutations(groups.values()):
            chain = [layer for group in arrangement for layer in group]
            joined = all(a.width_out == b.width_in for a, b in pairwise(chain))
            if joined and width_in in (None, chain[0].width_in):
                fitting.append(chain)
        if not fitting:
            raise mismatch(f"The widths of {', '.join(groups)} do not join up in any order")
    if len(fitting) != 1:
        raise _unknown_order(f"Neither names nor widths show the order of {', '.join(groups)}")
    return fitting[0]


def check_numbered(layers: list[Built]) -> None:
    """Norms keep their width, so nothing but numbers in their names can order them."""
    patterns = dict.fromkeys(_pattern(layer.name) for layer in layers)
    if len(patterns) > 1:
        raise _unknown_order(f"The names do not show the order of {', '.join(patterns)}")


def old_gcn_layers(plain: list[Block]) -> list[Block]:
    """The blocks that are PyG 1.x GCNConvs, [in, out], and not Linears, [out, in]."""

    def by_shape(block: Block) -> bool | None:
        rows, columns = block.matrix("weight").shape
        bias = block.weights.get("bias")
        return None if bias is None or rows == columns else bias.numel() == columns

    def is_conv(block: Block) -> bool:
        if (known := by_shape(block)) is not None:
            return known
        namesakes = [other for other in plain if _pattern(other.name) == _pattern(block.name)]
        kinds = {by_shape(other) for other in namesakes} - {None}
        if kinds == {True} or (not kinds and "conv" in block.name.lower()):
            return True
        if kinds == {False}:
            return False
        raise mismatch(f"The weights do not show whether {block.name} is a GCNConv or a Linear")

    return [block for block in plain if is_conv(block)]
