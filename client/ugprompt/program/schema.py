"""The program format. It imports no torch, so that any process can read a model's description."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    StringConstraints,
    ValidationError,
    model_validator,
)

from ugprompt.errors import InputError, LimitError

INPUTS = ("x", "edge_index", "edge_attr", "edge_weight", "batch", "ptr", "graph_count")
MAX_STEPS = 4096
MAX_LAYERS = 512

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.]{1,64}$")]
Label = Annotated[str, StringConstraints(pattern=r"^[^\x00]{1,256}$")]
Coded = Literal["x", "edge_attr"]
Width = Annotated[int, Field(ge=1, le=2**24)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Layer(Strict):
    """A class of the layer table and its constructor's arguments. `parts` are a GINConv's MLP."""

    type: Name
    arguments: dict[Name, bool | Width | FiniteFloat | Name | None] = {}
    parts: list["Layer"] = Field(default=[], max_length=16)


class Step(Strict):
    """out = op(*args, **kwargs), where `op` names one of the program's layers or a function.

    The arguments are in the notation of `notation.py`.
    """

    out: Name
    op: Name
    args: list[Any] = []
    kwargs: dict[Name, Any] = {}


class Marks(Strict):
    """The values that adapters read or change. `logits` comes before any softmax."""

    prompt: Name
    layer_inputs: list[Name]
    nodes: Name
    pooled: Name | None
    logits: Name | None


class Scaler(Strict):
    """The model takes (x - mean) / scale."""

    mean: list[FiniteFloat]
    scale: list[Annotated[FiniteFloat, Field(ge=1e-30)]]


class Preprocessing(Strict):
    """What stays with a model besides its weights."""

    scaler: Scaler | None = None
    feature_names: list[Label] | None = None
    class_names: list[Label] | None = None


class Program(Preprocessing):
    format: Literal[1] = 1
    task: Literal["graph", "node"]
    features: Width
    categorical: bool = False
    classes: Width | None = Field(description="None for a bare encoder. One logit is two classes.")
    output: Literal["softmax", "sigmoid"] = "softmax"
    edge_features: Width | None = Field(
        default=None, description="The width of `edge_attr`, if used."
    )
    edge_weight: Literal["unused", "optional", "required"] = "unused"
    categories: dict[Coded, list[Width | None]] = Field(
        default={}, description="How many codes each column may hold; None where that is not known."
    )
    undirected: bool = Field(default=False, description="Every example listed each edge both ways.")
    architecture: dict[Name, Name | bool] | None = Field(
        default=None, description="Of a plain stack."
    )
    layers: dict[Name, Layer] = Field(max_length=MAX_LAYERS)
    steps: list[Step] = Field(max_length=MAX_STEPS)
    marks: Marks

    @property
    def result(self) -> str:
        """The name of the value that the model answers with."""
        return self.marks.logits or self.marks.pooled or self.marks.nodes

    @model_validator(mode="after")
    def _check_marks(self) -> Self:
        made = [*INPUTS, *(step.out for step in self.steps)]
        if len(set(made)) < len(made):
            raise ValueError("two steps write the same value")
        marks = self.marks
        marked = {marks.prompt, marks.nodes, marks.pooled, marks.logits, *marks.layer_inputs}
        if unknown := marked - {None, *made}:
            raise ValueError(f"no step makes the marked value {unknown.pop()}")
        if (marks.pooled is None) != (self.task == "node"):
            raise ValueError("graph models, and only they, mark a pooled value")
        if (marks.logits is None) != (self.classes is None):
            raise ValueError("models with classes, and only they, mark logits")
        return self

    @model_validator(mode="after")
    def _check_preprocessing(self) -> Self:
        if self.scaler and self.categorical:
            raise ValueError("a scaler cannot apply to a model whose features are category codes")
        for field, values, expected, unit in [
            ("scaler.mean", self.scaler and self.scaler.mean, self.features, "features"),
            ("scaler.scale", self.scaler and self.scaler.scale, self.features, "features"),
            ("feature_names", self.feature_names, self.features, "features"),
            ("class_names", self.class_names, self.classes or 0, "classes"),
        ]:
            if isinstance(values, list) and len(values) != expected:
                raise ValueError(f"{field} has {len(values)} entries for {expected} {unit}")
        for names in (self.feature_names, self.class_names):
            if names and len(set(names)) < len(names):
                raise ValueError("feature_names and class_names must not repeat a name")
        return self


def invalid(error: ValidationError) -> InputError:
    """The first fault, without the input that pydantic would echo."""
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))[:100] or "the model"
    message = f"In {place}: {fault['msg'].removeprefix('Value error, ')}."
    if fault["type"] == "too_long":
        return LimitError(message)
    return InputError(message, "invalid_program")
