"""The requests of every route but the predictions. The answers are in `ugprompt.resources`."""

from typing import Annotated, Any, Literal, Self, TypeVar

from fastapi import UploadFile
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    ValidationError,
    model_validator,
)

from app.problems import describe_faults
from core.graphs import ReadOptions
from core.methods.config import JobConfig
from core.models import Architecture, Preprocessing
from core.store.settings import Queue
from ugprompt.errors import InputError

Config = TypeVar("Config", bound=BaseModel)
MAX_CONFIG_BYTES = 2**20
STACK_EXAMPLE = '{"architecture": {"conv": "gcn", "activation": "relu", "pool": "mean"}}'


def _text_of_file(value: Any) -> Any:
    """`curl -F config=@config.json` sends a file."""
    return value.file.read(MAX_CONFIG_BYTES + 1) if hasattr(value, "file") else value


def _must_be_file(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("this part must be a file, not text; with curl, put @ before its path")
    return value


File = Annotated[UploadFile, BeforeValidator(_must_be_file)]
Name = Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f/]+$", max_length=128)]
Id = Annotated[str, Field(max_length=256)]
Hops = Annotated[int, Field(ge=1, le=8)]
ConfigText = Annotated[str, Field(max_length=MAX_CONFIG_BYTES), BeforeValidator(_text_of_file)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ModelConfig(Request):
    architecture: Architecture | None = None
    preprocessing: Preprocessing | None = None


class DataConfig(Request):
    read: ReadOptions = ReadOptions()


class ProfileConfig(DataConfig):
    hops: Hops | None = None


class SubmissionConfig(JobConfig, ModelConfig, DataConfig):
    queue: Queue | None = None


def parse_config(kind: type[Config], text: str) -> Config:
    try:
        return kind.model_validate_json(text)
    except ValidationError as error:
        message = describe_faults(faults := error.errors(), "config")
        if any(fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1 for fault in faults):
            message += f". config takes: {', '.join(kind.model_fields)}."
            if issubclass(kind, JobConfig):
                message += " A method's own settings, such as epochs, go under hyperparameters."
        raise InputError(message, "invalid_config") from None


class JobForm(Request):
    checkpoint: File | None = Field(None, description="The frozen GNN; or give `model`.")
    probe: File | None = Field(None, description="A few graphs with your own `logits`.")
    model: Id | None = Field(None, description="A stored model's id or name.")
    graphs: File | None = Field(None, description="The target graphs; or give `dataset`.")
    dataset: Id | None = None
    reference: File | None = Field(None, description="Labelled source graphs; not kept.")
    profile: Id | None = None
    config: ConfigText = Field(
        "{}",
        description=f"JSON with any of: {', '.join(SubmissionConfig.model_fields)}.",
        examples=[STACK_EXAMPLE],
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_settings_as_parts(cls, parts: Any) -> Any:
        if misplaced := SubmissionConfig.model_fields.keys() & parts:
            raise ValueError(f"`{min(misplaced)}` goes in the JSON of the part `config`")
        return parts

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        for file, name in ("checkpoint", "model"), ("graphs", "dataset"), ("reference", "profile"):
            if getattr(self, file) and getattr(self, name):
                raise ValueError(f"give either `{file}` or `{name}`, not both")
        if not self.graphs and not self.dataset:
            raise ValueError("give the target graphs, as the file `graphs` or as a `dataset` id")
        return self


class ModelForm(Request):
    checkpoint: File = Field(description="A state dict, or a file from `ugprompt.export`.")
    probe: File | None = Field(None, description="A few graphs with your own `logits`.")
    name: Name | None = Field(None, examples=["demo"])
    config: ConfigText = Field(
        "{}", description="JSON with `architecture` and `preprocessing`.", examples=[STACK_EXAMPLE]
    )


class DatasetForm(Request):
    graphs: File = Field(description="The file's name tells its format.")
    name: Name | None = None
    config: ConfigText = Field("{}", description="JSON with `read`, the reader's options.")


class ProfileForm(Request):
    model: Id = Field(examples=["demo"])
    reference: File | None = Field(None, description="Labelled source graphs; not kept.")
    profile: File | None = Field(None, description="Or a profile that the client computed.")
    name: Name | None = None
    config: ConfigText = Field("{}", description="JSON with `read` and `hops`, as for a job.")


class Scoring(Request):
    """One of `prompt`, `model` and `deployment`."""

    prompt: Id | None = None
    model: Id | None = None
    deployment: Id | None = None
    dataset: Id
    hops: Hops | None = Field(None, description="For a bare model; a prompt keeps its own.")
    format: Literal["csv", "parquet"] = "csv"
    queue: Queue | None = None


class AuditLabels(Request):
    labels: dict[int, StrictInt | str] = Field(
        description="The true class, by number or name, under the `id` of each item of a sample."
    )


class Promotion(Request):
    prompt: Id
