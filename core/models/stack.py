"""Compiles a state dict and an `Architecture` into a program."""

from dataclasses import dataclass, field

from core.models import blocks
from core.models.architecture import Architecture
from core.models.blocks import Block, Built, Weights, mismatch
from core.models.ordering import check_numbered, in_order, old_gcn_layers
from ugprompt.program.files import ModelFile
from ugprompt.program.schema import Layer, Marks, Program, Step

POOLS = {"mean": "global_mean_pool", "sum": "global_add_pool", "max": "global_max_pool"}
ACTIVATION_LAYERS = {
    "relu": "ReLU",
    "leaky_relu": "LeakyReLU",
    "elu": "ELU",
    "gelu": "GELU",
    "selu": "SELU",
    "silu": "SiLU",
    "tanh": "Tanh",
}
# SAGEConv and GraphConv swapped their key names, so each may look like the other.
READINGS = {
    "gcn": ["gcn"],
    "plain": ["gcn"],
    "gat": ["gat"],
    "gin": ["gin"],
    "sage": ["sage", "graphconv"],
    "graphconv": ["graphconv", "sage"],
}


@dataclass
class Parts:
    convs: list[Block]
    norms: list[Block]
    head: list[Block]

    @property
    def norm(self) -> str:
        return self.norms[0].kind if self.norms else "none"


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
    names = {block.name for block in convs}
    return Parts(convs, norms, [block for block in plain if block.name not in names])


def _build_conv(block: Block, architecture: Architecture) -> Built:
    if architecture.conv not in READINGS[block.kind]:
        looks = READINGS[block.kind][0]
        raise mismatch(f"`conv` is {architecture.conv}, but {block.name} has the keys of {looks}")
    aggregation = architecture.aggregation
    match architecture.conv:
        case "sage":
            return blocks.sage(block, aggregation or "mean")
        case "graphconv":
            return blocks.graphconv(block, aggregation or "sum")
        case "gin":
            activation = Layer(type=ACTIVATION_LAYERS.get(architecture.activation or "", "ReLU"))
            return blocks.gin(block, aggregation or "sum", activation)
    if aggregation not in (None, "sum"):
        raise mismatch(f"`aggregation` does not apply to {architecture.conv}")
    return blocks.gcn(block) if architecture.conv == "gcn" else blocks.gat(block)


def build_parts(parts: Parts, architecture: Architecture) -> tuple[list[Built], ...]:
    """The convs, the norms and the head's linear layers, each in running order."""
    if architecture.norm not in (None, parts.norm):
        raise mismatch(f"`norm` is {architecture.norm}, but the weights show {parts.norm}")
    convs = [_build_conv(block, architecture) for block in parts.convs]
    norms = [blocks.norm(block) for block in parts.norms]
    head = [blocks.linear(block) for block in parts.head]
    if architecture.order is None:
        convs = in_order(convs)
        head = in_order(head, convs[-1].width_out)
        check_numbered(norms)
    # A last conv that gives the logits has no norm; elsewhere a shortfall is a missing layer.
    bare_last = not head or not architecture.last_activation
    if len(norms) not in (0, len(convs), len(convs) - bare_last):
        raise mismatch(f"The checkpoint has {len(convs)} convs but {len(norms)} norms")
    return convs, norms, head


@dataclass
class _Chain:
    """A program in which each step takes the result of the one before."""

    width: int
    value: str = "x"
    layers: dict[str, Layer] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    weights: Weights = field(default_factory=dict)

    def call(self, op: str, *inputs: str) -> None:
        args = [{"ref": name} for name in (self.value, *inputs)]
        self.value = f"v{len(self.steps)}"
        self.steps.append(Step(out=self.value, op=op, args=args))

    def layer(self, built: Built, *inputs: str) -> None:
        if built.width_in != self.width:
            raise mismatch(f"{built.name} takes {built.width_in} columns but gets {self.width}")
        name = f"layer{len(self.layers)}"
        self.layers[name] = built.layer
        self.weights |= {f"{name}.{key}": value for key, value in built.weights.items()}
        self.width = built.width_out
        self.call(name, *inputs)

    def activate(self, activation: str | None) -> None:
        if activation and activation != "none":
            self.call(activation)


def compile_stack(layers: tuple[list[Built], ...], architecture: Architecture) -> ModelFile:
    convs, norms, head = layers
    weighted = architecture.conv in ("gcn", "graphconv")
    chain, layer_inputs = _Chain(convs[0].width_in), []
    for index, conv in enumerate(convs):
        layer_inputs.append(chain.value)
        chain.layer(conv, "edge_index", *["edge_weight"] * weighted)
        active = architecture.last_activation or conv is not convs[-1]
        if active and architecture.norm_after_activation:
            chain.activate(architecture.activation)
        if index < len(norms):
            chain.layer(norms[index])
        if active and not architecture.norm_after_activation:
            chain.activate(architecture.activation)
    nodes, pooled = chain.value, None
    if architecture.pool in POOLS:
        chain.call(POOLS[architecture.pool], "batch", "graph_count")
        pooled = chain.value
    for index, linear in enumerate(head):
        if index:
            chain.activate(architecture.head_activation or architecture.activation)
        chain.layer(linear)

    ends_in_activation = not head and architecture.last_activation
    output = architecture.output or ("embedding" if ends_in_activation else "softmax")
    if output == "embedding" and head:
        raise mismatch(f"`output` is embedding, but the checkpoint has a head, {head[0].name}")
    logits = None if output == "embedding" else chain.value
    program = Program(
        task="graph" if pooled else "node",
        features=convs[0].width_in,
        classes=max(2, chain.width) if logits else None,
        # One logit z is the same as a softmax over (0, z).
        output="sigmoid" if output == "sigmoid" and chain.width > 1 else "softmax",
        edge_weight="optional" if weighted else "unused",
        layers=chain.layers,
        steps=chain.steps,
        marks=Marks(
            prompt="x", layer_inputs=layer_inputs, nodes=nodes, pooled=pooled, logits=logits
        ),
    )
    return ModelFile(program, chain.weights)


def from_state_dict(weights: Weights, architecture: Architecture) -> ModelFile:
    parts = find_parts(weights, architecture.order)
    return compile_stack(build_parts(parts, architecture), architecture)
