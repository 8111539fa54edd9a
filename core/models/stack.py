"""Compiles a state dict and an `Architecture` into a program."""

from dataclasses import dataclass, field
from typing import get_args

from core.models.architecture import Activation, Architecture, Pool
from core.models.blocks import Built, Weights, check_width, mismatch
from core.models.parts import Layers, Parts, build_parts, find_parts
from ugprompt.errors import DetailedInputError
from ugprompt.program.files import ModelFile
from ugprompt.program.schema import Layer, Marks, Program, Step

POOLS = {"mean": "global_mean_pool", "sum": "global_add_pool", "max": "global_max_pool"}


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
        check_width(built, self.width)
        name = f"layer{len(self.layers)}"
        self.layers[name] = built.layer
        self.weights |= {f"{name}.{key}": value for key, value in built.weights.items()}
        self.width = built.width_out
        self.call(name, *inputs)

    def finish(self, norms: list[Built], activation: str | None, norm_last: bool) -> None:
        """What follows a conv or a hidden layer of the head."""
        for norm in [] if norm_last else norms:
            self.layer(norm)
        if activation and activation != "none":
            self.call(activation)
        for norm in norms if norm_last else []:
            self.layer(norm)


def compile_stack(layers: Layers, architecture: Architecture) -> ModelFile:
    convs, norms, head = layers.convs, layers.norms, layers.head
    # A last conv without an activation often has no norm; otherwise one has gone missing.
    if 0 < len(norms) < len(convs) and architecture.last_activation:
        raise mismatch(f"The checkpoint has {len(convs)} convs but {len(norms)} norms")
    weighted = architecture.conv in ("gcn", "graphconv")
    chain, layer_inputs = _Chain(convs[0].width_in), []
    for index, conv in enumerate(convs):
        layer_inputs.append(chain.value)
        chain.layer(conv, "edge_index", *["edge_weight"] * weighted)
        active = architecture.last_activation or conv is not convs[-1]
        activation = architecture.activation if active else None
        chain.finish(norms[index : index + 1], activation, architecture.norm_after_activation)
    nodes, pooled = chain.value, None
    if architecture.pool in POOLS:
        chain.call(POOLS[architecture.pool], "batch", "graph_count")
        pooled = chain.value
    for index, linear in enumerate(head):
        chain.layer(linear)
        if linear is not head[-1]:
            between = architecture.head_activation or architecture.activation
            norm = layers.head_norms[index : index + 1]
            chain.finish(norm, between, architecture.norm_after_activation)

    ends_in_activation = not head and activation not in (None, "none")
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
        architecture=architecture.model_dump(exclude_defaults=True, exclude={"order", "bias"}),
        layers=chain.layers,
        steps=chain.steps,
        marks=Marks(
            prompt="x", layer_inputs=layer_inputs, nodes=nodes, pooled=pooled, logits=logits
        ),
    )
    return ModelFile(program, chain.weights)


def unstated(parts: Parts, architecture: Architecture) -> list[str]:
    """What neither the user nor the weights say."""
    unknown = ["activation", "pool"]
    if len(parts.readings) > 1:
        unknown.insert(0, "conv")
    if parts.norm == "layer":  # other norms, such as PyG's LayerNorm, have the same keys
        unknown.append("norm")
    return [name for name in unknown if getattr(architecture, name) is None]


def from_state_dict(weights: Weights, architecture: Architecture) -> ModelFile:
    parts = find_parts(weights, architecture.order)
    shown = architecture.model_copy(update={"conv": architecture.conv or parts.readings[0]})
    layers = build_parts(parts, shown)
    if missing := unstated(parts, architecture):
        raise _incomplete(shown, parts, layers, missing)
    return compile_stack(layers, shown)


def _incomplete(
    shown: Architecture, parts: Parts, layers: Layers, missing: list[str]
) -> DetailedInputError:
    choices = {
        "conv": parts.readings,
        "activation": list(get_args(Activation)),
        "pool": list(get_args(Pool)),
        "norm": ["layer"],
    }
    known = shown.model_dump(exclude_defaults=True) | {"norm": parts.norm}
    return DetailedInputError(
        f"The weights do not show the model's {' or '.join(missing)}. Fill those in and send "
        "`architecture` in the config, or send a probe, or upload the model with ugprompt.export.",
        "architecture_incomplete",
        {
            "architecture": known | dict.fromkeys(missing),
            "missing": {name: choices[name] for name in missing},
            "layers": [
                {"name": one.name, "inputs": one.width_in, "outputs": one.width_out}
                for one in (*layers.convs, *layers.head)
            ],
        },
    )
