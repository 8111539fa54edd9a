"""Sorts a state dict's modules into the parts of a stack: convs, norms and head."""

from dataclasses import dataclass
from posixpath import commonpath

from core.models import blocks
from core.models.architecture import Architecture
from core.models.blocks import Block, Built, Weights, mismatch
from core.models.ordering import check_numbered, in_order, old_gcn_layers
from ugprompt.program.layers import ACTIVATIONS, build_layer
from ugprompt.program.schema import Layer

_ACTIVATION_LAYERS = {name.lower(): name for name in ACTIVATIONS} | {"leaky_relu": "LeakyReLU"}
# SAGEConv and GraphConv swapped their key names, so each may look like the other.
_READINGS = {"plain": ["gcn"], "sage": ["sage", "graphconv"], "graphconv": ["graphconv", "sage"]}


@dataclass
class Parts:
    convs: list[Block]
    norms: list[Block]
    head: list[Block]
    head_norms: list[Block]

    @property
    def norm(self) -> str:
        return self.norms[0].kind if self.norms else "none"

    @property
    def readings(self) -> list[str]:
        """The convs that have these keys; today's PyG comes first."""
        return _readings(self.convs[0])


@dataclass
class Layers:
    """The parts as layers, each list in running order."""

    convs: list[Built]
    norms: list[Built]
    head: list[Built]
    head_norms: list[Built]


def _readings(conv: Block) -> list[str]:
    return _READINGS.get(conv.kind, [conv.kind])


def _shared_path(block: Block, others: list[Block]) -> int:
    """How deep the innermost module lies that holds both the block and one of the others."""
    paths = [f".{one.name}".replace(".", "/") for one in (block, *others)]
    return max((len(commonpath([paths[0], path])) for path in paths[1:]), default=0)


def find_parts(weights: Weights, order: list[str] | None = None) -> Parts:
    found = blocks.split_blocks(weights)
    if order is not None:
        by_name = {block.name: block for block in found}
        if sorted(order) != sorted(by_name):
            raise mismatch(f"`architecture.order` must list each of {', '.join(by_name)} once")
        found = [by_name[name] for name in order]
    plain = [block for block in found if block.kind == "plain"]
    norms = [block for block in found if block.kind in ("batch", "layer")]
    convs = [block for block in found if block.kind not in ("plain", "batch", "layer")]
    convs = convs or old_gcn_layers(plain)
    if not convs:
        raise mismatch("The checkpoint holds no GCN, GAT, SAGE, GIN or GraphConv layer")
    head = [block for block in plain if block not in convs]
    if order and head:
        if found.index(head[0]) < found.index(convs[-1]):
            raise mismatch(f"{head[0].name} comes before a conv, where a stack has no linear layer")
        head_norms = [norm for norm in norms if found.index(norm) > found.index(head[0])]
    else:
        head_norms = [n for n in norms if _shared_path(n, head) > _shared_path(n, convs)]
    return Parts(convs, [norm for norm in norms if norm not in head_norms], head, head_norms)


def _build_conv(block: Block, architecture: Architecture) -> Built:
    if architecture.conv not in _readings(block):
        looks = _readings(block)[0]
        raise mismatch(f"`conv` is {architecture.conv}, but {block.name} has the keys of {looks}")
    aggregation = architecture.aggregation
    match architecture.conv:
        case "sage":
            return blocks.sage(block, aggregation or "mean")
        case "graphconv":
            return blocks.graphconv(block, aggregation or "sum")
        case "gin":
            activation = Layer(type=_ACTIVATION_LAYERS.get(architecture.activation or "", "ReLU"))
            return blocks.gin(block, aggregation or "sum", activation)
    if aggregation not in (None, "sum"):
        raise mismatch(f"`aggregation` does not apply to {architecture.conv}")
    return blocks.gcn(block) if architecture.conv == "gcn" else blocks.gat(block)


def _check_keys(built: Built, needs_bias: bool) -> None:
    weights = {f"{built.name}.{key}": value for key, value in built.weights.items()}
    build_layer(built.layer, weights, built.name)
    settings = [layer.arguments for layer in (built.layer, *built.layer.parts)]
    if needs_bias and any(False in (one.get("bias"), one.get("affine")) for one in settings):
        raise mismatch(
            f"A bias of {built.name} is missing. If it was built without one, set `bias` to false"
        )


def build_parts(parts: Parts, architecture: Architecture) -> Layers:
    if architecture.norm not in (None, parts.norm):
        raise mismatch(f"`norm` is {architecture.norm}, but the weights show {parts.norm}")
    convs = [_build_conv(block, architecture) for block in parts.convs]
    norms = [blocks.norm(block) for block in parts.norms]
    head = [blocks.linear(block) for block in parts.head]
    head_norms = [blocks.norm(block) for block in parts.head_norms]
    for built in (*convs, *norms, *head, *head_norms):
        _check_keys(built, architecture.bias)
    if architecture.order is None:
        convs = in_order(convs)
        head = in_order(head, convs[-1].width_out)
        check_numbered(norms)
        check_numbered(head_norms)
    if len(norms) not in (0, len(convs) - 1, len(convs)):
        raise mismatch(f"The checkpoint has {len(convs)} convs but {len(norms)} norms")
    if head_norms and len(head_norms) != len(head) - 1:
        raise mismatch(f"The head has {len(head)} linear layers but {len(head_norms)} norms")
    return Layers(convs, norms, head, head_norms)
