"""What a job tells its user. No field holds NaN, and none grows with the items or the features."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Level = Literal["blind", "prior", "reference", "labels"]


class Section(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Candidate(Section):
    """A prompt that a method considered."""

    name: str
    kept: bool
    reason: str = Field(description="Why it was kept or dropped, in plain words.")
    evidence: dict[str, float] = Field(default={}, description="The figures behind the reason.")


class Predictions(Section):
    """What the model says of the job's items. None of it is accuracy."""

    class_names: list[str]
    class_shares: list[float] = Field(description="Share of the items predicted as each class.")
    confidence: float = Field(description="Mean score of the predicted class. Not accuracy.")
    confidence_histogram: list[float] = Field(description="Shares in 10 equal bins from 0 to 1.")


class ScoreShift(Section):
    """Over the items, the largest absolute change of any of an item's scores."""

    mean: float
    median: float
    p95: float
    largest: float


class Movement(Section):
    """How the prompt moved the predictions. With independent labels, each label counts as one."""

    changed: int
    changed_share: float = Field(description="Accuracy on these items moved by at most this much.")
    score_shift: ScoreShift
    mean_score_change: list[float] = Field(description="After minus before, for each class.")


class DriftedFeature(Section):
    index: int
    name: str
    shift: float = Field(description="Target mean minus source mean, in source deviations.")
    spread: float = Field(description="Target deviation over source deviation.")


class FeatureDrift(Section):
    basis: Literal["profile", "scaler", "prompt", "none"] = Field(
        description="What stood for the source. With `prompt`, the figures are inferred."
    )
    note: str
    drifted: int = Field(default=0, description="How many features drifted.")
    features: list[DriftedFeature] = Field(default=[], description="The worst, largest first.")


class Projection(Section):
    """A sample of the embeddings on two principal axes."""

    items: list[int]
    before: list[tuple[float, float]] | None = Field(description="Null if the width changed.")
    after: list[tuple[float, float]]
    classes_before: list[int] | None
    classes_after: list[int] | None


class Curve(Section):
    """A loss over training, as means over equal stretches; null where it was not finite."""

    name: str
    values: list[float | None]


class Report(Section):
    format: Literal[1] = 1
    method: str
    level: Level = Field(description="What the job knew beyond the model and the target graphs.")
    verdict: Literal["adapted", "unchanged"]
    reason: str
    items: int
    before: Predictions | None = Field(description="Null for a model without a head.")
    after: Predictions | None
    movement: Movement | None = Field(description="Null unless both have the same classes.")
    drift: FeatureDrift
    candidates: list[Candidate]
    curves: list[Curve]
    projection: Projection
