"""What the service tells of a prompt: its report, its audit, and the drift of its traffic.

No field holds NaN, and none grows with the number of items or features.
"""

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

    def __str__(self) -> str:
        from ugprompt import display, views

        return display.to_text(views.report_blocks(self))

    def _repr_html_(self) -> str:
        from ugprompt import display, views

        return display.to_html(views.report_blocks(self))


class Change(Section):
    id: int = Field(description="The key under which to send its true class.")
    item: int = Field(description="Position among the job's items: graphs, or entries of `nodes`.")
    label: int | None = Field(description="With independent labels: which one. Answer 0 or 1.")
    before: int
    after: int


class Gain(Section):
    """Accuracy with the prompt minus accuracy without, on the job's items. 0.01 is one point."""

    gain: float
    low: float
    high: float
    confidence: float
    verdict: Literal["better", "worse", "undecided"]
    labelled: int
    fixed: int = Field(description="Labelled predictions that the prompt made right.")
    broken: int = Field(description="Labelled predictions that the prompt made wrong.")
    changed: int
    predictions: int


class Signal(Section):
    kind: Literal["feature", "size", "score"]
    name: str
    score: float
    fitted_mean: float
    seen_mean: float


class Drift(Section):
    score: float = Field(description="The largest move of a signal beyond noise, in deviations.")
    threshold: float
    drifted: bool
    items: int = Field(description="Items seen. The score stays 0 while they are too few.")
    signals: list[Signal] = Field(description="Those past the threshold, largest first.")
