"""What a user says about a plain stack of layers."""

from typing import Literal

from pydantic import Field, field_validator

from ugprompt.program.schema import Label, Strict

Conv = Literal["gcn", "gat", "sage", "gin", "graphconv"]
Activation = Literal["relu", "leaky_relu", "elu", "gelu", "selu", "silu", "tanh", "none"]
Pool = Literal["mean", "sum", "max", "none"]
Aggregation = Literal["mean", "sum", "max"]


class Architecture(Strict):
    """Conv, norm and activation in every layer, then the pool, then the head.

    Widths, depth, attention heads and the head come from the weights.
    """

    conv: Conv | None = Field(
        default=None, description="The keys show it, but for sage and graphconv."
    )
    activation: Activation | None = Field(default=None, description="Required without a probe.")
    pool: Pool | None = Field(
        default=None, description="Required without a probe. `none`: a node model."
    )
    norm: Literal["none", "batch", "layer"] | None = Field(
        default=None, description="By default, what the weights show. `layer` is torch's LayerNorm."
    )
    last_activation: bool = Field(
        default=True, description="Whether the last conv has an activation."
    )
    norm_after_activation: bool = False
    bias: bool = Field(default=True, description="False if some layers were built without a bias.")
    aggregation: Aggregation | None = Field(
        default=None, description="Of sage, gin and graphconv layers; by default PyG's."
    )
    head_activation: Activation | None = Field(
        default=None, description="Between the layers of an MLP head; by default `activation`."
    )
    output: Literal["softmax", "sigmoid", "embedding"] | None = Field(
        default=None,
        description="`sigmoid`: one logit, or independent labels. `embedding`: a bare encoder, "
        "which is the default for a model that ends in an activation and has no head.",
    )
    order: list[Label] | None = Field(
        default=None,
        description="The modules' names in the order they run, if the keys do not show it.",
    )

    @field_validator("output", "conv", mode="before")
    @classmethod
    def _refuse_by_name(cls, value: object) -> object:
        if value in ("regression", "linear", "identity"):
            raise ValueError("regression models are not supported: adaptation needs classes")
        if value in ("hetero", "heteroconv", "hgt", "han", "rgcn"):
            raise ValueError("heterogeneous models are not supported")
        return value
