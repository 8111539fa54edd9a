"""Reads the modules of a plain stack out of a state dict's keys and shapes."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

import torch
from torch import Tensor

from ugprompt.errors import InputError, LimitError
from ugprompt.program.schema import MAX_LAYERS, Layer

Weights = dict[str, Tensor]
# `plain` is a matrix called `weight`: a Linear, or a GCNConv of PyG 1.x.
Kind = Literal["gcn", "gat", "sage", "gin", "graphconv", "plain", "batch", "layer"]

MAX_MLP_LAYERS = 8

# A key that ends so shows a module of that kind. Earlier rows claim their keys first.
ANCHORS: list[tuple[str, Kind]] = [
    (r"nn\.(lins\.)?(\d+\.)?weight", "gin"),
    (r"att_src|att_l", "gat"),
    (r"lin_l\.weight", "sage"),
    (r"lin_rel\.weight", "graphconv"),
    (r"running_mean", "batch"),
]


@dataclass(eq=False)
class Block:
    """One of the user's modules, with its weights under their keys within it."""

    name: str
    kind: Kind
    weights: Weights

    def matrix(self, key: str, dimensions: int = 2) -> Tensor:
        if key not in self.weights:
            raise mismatch(f"The key {self.name}.{key} is missing")
        if self.weights[key].dim() != dimensions or self.weights[key].numel() == 0:
            raise mismatch(f"{self.name}.{key} has the shape {list(self.weights[key].shape)}")
        return self.weights[key]


@dataclass
class Built:
    """A block as a layer of today's PyG."""

    name: str
    layer: Layer
    weights: Weights = field(repr=False)
    width_in: int
    width_out: int


def mismatch(cause: str) -> InputError:
    return InputError(
        f"{cause}. If the model is not a plain stack of layers, upload it with ugprompt.export.",
        "checkpoint_mismatch",
    )


def check_width(layer: Built, width: int) -> None:
    if layer.width_in != width:
        raise mismatch(f"{layer.name} takes {layer.width_in} columns but would get {width}")


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts conv2 before conv10."""
    return [(len(part) if part.isdigit() else 0, part) for part in re.split(r"(\d+)", name)]


def split_blocks(weights: Weights) -> list[Block]:
    """Groups the keys by module, in natural order. Every key lands in exactly one block."""
    left = dict(weights)
    blocks: list[Block] = []

    def claim(name: str, kind: Kind) -> None:
        if len(blocks) == MAX_LAYERS:
            raise LimitError(f"A model may have {MAX_LAYERS} layers.")
        prefix = f"{name}." if name else ""
        keys = [key for key in left if key.startswith(prefix)]
        blocks.append(Block(name, kind, {key.removeprefix(prefix): left.pop(key) for key in keys}))

    for pattern, kind in ANCHORS:
        for key in list(left):
            if key in left and (match := re.fullmatch(rf"(?:(.*)\.)?(?:{pattern})", key)):
                name = match[1] or ""
                # A user's own MLP may be called `nn` too, but only GINConv has `eps` beside it.
                if kind != "gin" or f"{name}.eps".lstrip(".") in left:
                    claim(name, kind)
    for key in [key for key in left if key.endswith(".lin.weight")]:
        name = key.removesuffix(".lin.weight")
        own = {other for other in weights if other.startswith(f"{name}.")}
        if own <= {key, f"{name}.bias"}:
            claim(name, "gcn")
    for key in [key for key in left if key.endswith(".weight")]:
        if key in left:
            claim(key.removesuffix(".weight"), "layer" if left[key].dim() == 1 else "plain")
    if left:
        raise mismatch(f"The key {next(iter(left))} is left over")
    return sorted(blocks, key=lambda block: natural(block.name))


def _renamed(block: Block, names: dict[str, str]) -> Block:
    weights: Weights = {}
    for key, value in block.weights.items():
        first, dot, rest = key.partition(".")
        new = names.get(first, first) + dot + rest
        if new in weights and not torch.equal(weights[new], value):
            raise mismatch(f"{block.name} has separate weights for source and target nodes")
        weights[new] = value
    return Block(block.name, block.kind, weights)


def _conv(block: Block, kind: str, width_in: int, width_out: int, **arguments: Any) -> Built:
    arguments = {"in_channels": width_in, "out_channels": width_out, **arguments}
    return Built(
        block.name, Layer(type=kind, arguments=arguments), block.weights, width_in, width_out
    )


def linear(block: Block) -> Built:
    width_out, width_in = block.matrix("weight").shape
    arguments: dict[str, Any] = {
        "in_features": width_in,
        "out_features": width_out,
        "bias": "bias" in block.weights,
    }
    layer = Layer(type="Linear", arguments=arguments)
    return Built(block.name, layer, block.weights, width_in, width_out)


def norm(block: Block) -> Built:
    weights = block.weights
    if block.kind == "batch":
        width = len(block.matrix("running_mean", 1))
        affine = "weight" in weights
        layer = Layer(type="BatchNorm1d", arguments={"num_features": width, "affine": affine})
    else:
        width = len(block.matrix("weight", 1))
        layer = Layer(type="LayerNorm", arguments={"normalized_shape": width})
    return Built(block.name, layer, weights, width, width)


def gcn(block: Block) -> Built:
    if block.kind == "plain":
        weights = {**block.weights, "lin.weight": block.matrix("weight").T}
        del weights["weight"]
        block = Block(block.name, "gcn", weights)
    width_out, width_in = block.matrix("lin.weight").shape
    return _conv(block, "GCNConv", width_in, width_out, bias="bias" in block.weights)


def gat(block: Block) -> Built:
    names = dict.fromkeys(("lin_l", "lin_r", "lin_src", "lin_dst"), "lin")
    block = _renamed(block, names | {"att_l": "att_src", "att_r": "att_dst"})
    _, heads, width = block.matrix("att_src", 3).shape
    bias = block.weights.get("bias")
    concat = bias is None or bias.numel() == heads * width
    width_in = block.matrix("lin.weight").shape[1]
    arguments = {"heads": heads, "concat": concat, "bias": bias is not None}
    built = _conv(block, "GATConv", width_in, width, **arguments)
    built.width_out *= heads if concat else 1
    return built


def sage(block: Block, aggregation: str) -> Built:
    block = _renamed(block, {"lin_rel": "lin_l", "lin_root": "lin_r"})
    width_out, width_in = block.matrix("lin_l.weight").shape
    bias = "lin_l.bias" in block.weights
    return _conv(block, "SAGEConv", width_in, width_out, aggr=aggregation, bias=bias)


def graphconv(block: Block, aggregation: str) -> Built:
    block = _renamed(block, {"lin_l": "lin_rel", "lin_r": "lin_root"})
    width_out, width_in = block.matrix("lin_rel.weight").shape
    bias = "lin_rel.bias" in block.weights
    return _conv(block, "GraphConv", width_in, width_out, aggr=aggregation, bias=bias)


def gin(block: Block, aggregation: str, activation: Layer) -> Built:
    """The MLP's activations have no weights, so they show only as gaps in its numbering."""
    inner = {key: value for key, value in block.weights.items() if key != "eps"}
    prefixed = {f"{block.name}.{key}": value for key, value in inner.items()}
    parts = sorted((_mlp_position(part), n, part) for n, part in enumerate(split_blocks(prefixed)))
    layers: list[Layer] = []
    weights = {"eps": block.weights["eps"]}
    built = [linear(part) if part.kind == "plain" else norm(part) for _, _, part in parts]
    if len(built) > MAX_MLP_LAYERS:
        raise mismatch(f"{block.name} has more than {MAX_MLP_LAYERS} layers")
    for before, after in pairwise(built):
        check_width(after, before.width_out)
    for index, item in enumerate(built):
        if index and parts[index][0] > parts[index - 1][0] + 1:
            layers.append(activation)
        weights |= {f"nn.{len(layers)}.{key}": value for key, value in item.weights.items()}
        layers.append(item.layer)
    layer = Layer(type="GINConv", arguments={"aggr": aggregation}, parts=layers)
    return Built(block.name, layer, weights, built[0].width_in, built[-1].width_out)


def _mlp_position(part: Block) -> int:
    """A part's index in a Sequential. PyG's MLP counts as (linear, norm, activation) repeated."""
    match = re.search(r"nn(?:\.(lins|norms))?(?:\.(\d{1,4}))?$", part.name)
    if not match:
        raise mismatch(f"{part.name} is not part of a Sequential or of PyG's MLP")
    index = int(match[2] or 0)
    return 3 * index + (match[1] == "norms") if match[1] else index
