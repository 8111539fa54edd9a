"""A job's settings, and the checks that it passes at submission."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from core.engine import unit_of
from core.graphs import Graphs
from core.graphs.labels import require_model_classes
from core.methods import METHODS, PRETRAININGS
from core.methods.task import Method, Pretraining, Settings
from core.models.conform import require_both_directions
from core.profiles import check_profile
from ugprompt.errors import InputError
from ugprompt.profile import Profile
from ugprompt.program.schema import Program


class JobConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    method: str = Field(
        default="auto", max_length=64, description="One of those that GET /methods lists."
    )
    seed: int = Field(default=0, ge=0, lt=2**32)
    class_prior: list[Annotated[float, Field(ge=0, le=1e12)]] | None = Field(
        default=None, description="The class shares that you expect among the target graphs."
    )
    use_labels: bool = Field(
        default=False, description="Let `auto` and `ugprompt` see the graphs' `y`."
    )
    hops: int | None = Field(
        default=None,
        ge=1,
        le=8,
        description="Has a graph classifier score `nodes` or `pairs`, by subgraphs of this radius.",
    )
    hyperparameters: dict[str, Any] = {}

    def way(self) -> Method | Pretraining:
        ways: dict[str, Method | Pretraining] = {**METHODS, **PRETRAININGS}
        if self.method not in ways:
            message = f"There is no method {self.method!r}. Choose from {', '.join(ways)}."
            raise InputError(message, "unknown_method")
        return ways[self.method]

    def settings(self) -> Settings:
        schema = self.way().settings
        try:
            return schema.model_validate(self.hyperparameters)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(["hyperparameters", *map(str, first["loc"])])
            known = ", ".join(schema.model_fields) or "none"
            hint = f" {self.method} takes: {known}." if first["type"] == "extra_forbidden" else ""
            raise InputError(f"{place}: {first['msg']}.{hint}", "invalid_hyperparameters") from None

    def sees_labels(self) -> bool:
        labels = METHODS[self.method].labels
        return labels == "required" or (self.use_labels and labels == "optional")


def check_job(
    config: JobConfig, program: Program | None, graphs: Graphs, profile: Profile | None
) -> None:
    method, name = config.way(), config.method
    config.settings()
    if isinstance(method, Pretraining):
        if program is not None:
            raise InputError(f"Method {name} makes a model, so it takes no checkpoint or model.")
        method.check(graphs)
        return
    if program is None:
        raise InputError(f"Method {name} needs a `checkpoint` or a `model`.", "model_required")
    if method.needs_head and program.classes is None:
        others = ", ".join(key for key, other in METHODS.items() if not other.needs_head)
        raise InputError(f"Method {name} needs a model with a head. Without one, use: {others}.")
    if program.output == "sigmoid" and method.needs_head and not method.independent_labels:
        raise InputError(f"Method {name} presumes one class an item. For this model, use auto.")
    unit = unit_of(program, graphs, config.hops)
    if unit == "nodes" and graphs.pairs is not None and method.needs_head:
        raise InputError(f"With method {name}, this model classifies nodes: leave out `pairs`.")
    if config.sees_labels():
        _check_labels(name, method, program, graphs, unit)
    if method.check:
        method.check(program, graphs, unit)
    if config.class_prior is not None:
        _check_prior(config.class_prior, program)
    if profile is not None:
        check_profile(profile, program)
        if profile.undirected[0]:
            require_both_directions(graphs)


def _check_labels(name: str, method: Method, program: Program, graphs: Graphs, unit: str) -> None:
    y = graphs.y
    if y is None or (y < 0).all():
        raise InputError(f"This {name} job needs labels, but no item has a `y`.", "labels_required")
    chosen = graphs.nodes if graphs.pairs is None else graphs.pairs
    items = graphs.count if unit == "graphs" else graphs.x.shape[0]
    items = items if chosen is None else chosen.shape[-1]
    if len(y) != items:
        raise InputError(f"`y` has {len(y)} labels, but the model has {items} {unit} to classify.")
    independent = program.output == "sigmoid" and method.needs_head
    if y.shape[1:] != ((program.classes,) if independent else ()):
        wanted = f"{program.classes} labels of 0 or 1" if independent else "one class"
        raise InputError(f"`y` has the shape {list(y.shape)}, but each item needs {wanted}.")
    if method.needs_head and program.classes:
        require_model_classes(graphs.class_names, program.classes, program.class_names)
    if method.needs_head and y.max() >= (program.classes or 0):
        raise InputError(
            f"y[{np.argmax(y)}] is class {y.max()}, but the model has {program.classes} classes."
        )


def _check_prior(prior: list[float], program: Program) -> None:
    if len(prior) != program.classes:
        message = f"class_prior has {len(prior)} shares, but the model has {program.classes or 0}"
        raise InputError(f"{message} classes.")
    if not sum(prior):
        raise InputError("class_prior needs a share above 0.")
