"""What to tell a person of a report, a job or a prediction, as sentences and tables."""

from collections.abc import Sequence

from pydantic import BaseModel

from ugprompt.display import Block, Table
from ugprompt.prediction import Prediction
from ugprompt.report import Gain, Report
from ugprompt.resources import AuditSample, DeploymentDrift, Job

SHOWN_PREDICTIONS = 20


def listing(resources: Sequence[object], columns: list[str]) -> Table:
    return Table(columns, [[getattr(each, name) for name in columns] for each in resources])


def fields(resource: BaseModel) -> Table:
    shown = resource.model_dump(exclude={"report"}, exclude_none=True)
    return Table(["Field", "Value"], list(shown.items()))


def job_blocks(job: Job) -> list[Block]:
    made = Table(
        ["job", "status", "model", "prompt"], [[job.id, job.status, job.model, job.prompt]]
    )
    return [*report_blocks(job.report), made] if job.report else [made]


def report_blocks(report: Report) -> list[Block]:
    blocks: list[Block] = [
        f"{report.verdict.capitalize()}: {report.reason}",
        f"Method {report.method}, level {report.level}, {report.items:,} items.",
    ]
    if moved := report.movement:
        blocks.append(
            f"{moved.changed:,} predictions changed ({moved.changed_share:.1%}). Scores moved by "
            f"{moved.score_shift.mean:.3f} on average, {moved.score_shift.largest:.3f} at most."
        )
    blocks += _class_shares(report)
    drift = report.drift
    count = "" if drift.basis == "none" else f"Drifted features: {drift.drifted:,}. "
    blocks.append(count + drift.note)
    if features := drift.features:
        rows = [(each.name, f"{each.shift:+.2f}", f"x{each.spread:.2f}") for each in features]
        blocks.append(Table(["Drifted feature", "Shift, in deviations", "Spread"], rows))
    if any(each.reason not in report.reason for each in report.candidates):
        tried = [(each.name, each.kept, each.reason) for each in report.candidates]
        blocks.append(Table(["Candidate", "Kept", "Why"], tried))
    return blocks


def _class_shares(report: Report) -> list[Block]:
    sides = {"Before": report.before, "After": report.after}
    shares = {
        side: dict(zip(predictions.class_names, predictions.class_shares, strict=True))
        for side, predictions in sides.items()
        if predictions
    }
    if not shares:
        return []
    # A prompt with its own head may have other classes than the model.
    names = dict.fromkeys(name for side in shares.values() for name in side)
    rows = [
        [name, *(f"{side[name]:.1%}" if name in side else None for side in shares.values())]
        for name in names
    ]
    confidences = (f"{side.confidence:.1%}" for side in sides.values() if side)
    return [
        Table(["Predicted class", *shares], [*rows, ["Confidence (not accuracy)", *confidences]])
    ]


def prediction_blocks(prediction: Prediction) -> list[Block]:
    count, classes = prediction.scores.shape
    names = prediction.class_names or [str(number) for number in range(classes)]
    rows = []
    for index, scores in enumerate(prediction.scores[:SHOWN_PREDICTIONS]):
        label = prediction.labels[index]
        chosen = label.nonzero()[0] if label.ndim else [label]
        item = prediction.ids[index] if prediction.ids else index
        rows.append([item, " ".join(names[c] for c in chosen), *(f"{s:.3f}" for s in scores)])
    table = Table(["Id" if prediction.ids else "Row", "Predicted", *names], rows)
    if count <= SHOWN_PREDICTIONS:
        return [table]
    return [table, f"The first {len(rows)} of {count:,}. For all, use --output or --json."]


def audit_blocks(sample: AuditSample) -> list[Block]:
    summary = f"The prompt changed {sample.changed:,} of {sample.predictions:,} predictions."
    if not sample.items:
        return [summary]
    # The predictions are left out, as they would sway whoever labels.
    rows = [
        [
            each.id,
            each.item,
            each.name,
            *([] if each.label is None else [sample.class_names[each.label]]),
        ]
        for each in sample.items
    ]
    header = ["id", "Position", "Name", *(["Question"] if sample.independent else [])]
    answers = "0 or 1" if sample.independent else f"one of {', '.join(sample.class_names)}"
    return [summary, Table(header, rows), f"Give each id its true label, {answers}, in --labels."]


def gain_blocks(gain: Gain) -> list[Block]:
    return [
        f"{gain.verdict.capitalize()}: accuracy changed by {100 * gain.gain:+.1f} points "
        f"({gain.confidence:.0%} interval: {100 * gain.low:+.1f} to {100 * gain.high:+.1f}).",
        f"Of {gain.labelled} labelled predictions, the prompt fixed {gain.fixed} "
        f"and broke {gain.broken}.",
    ]


def drift_blocks(status: DeploymentDrift) -> list[Block]:
    drift = status.drift
    if drift is None:
        return [f"{status.prompt} has no summary of its data to compare traffic with."]
    verdict = (
        f"{'Drifted' if drift.drifted else 'No drift seen'} in {status.items:,} recent items: "
        f"score {drift.score:.2f}, threshold {drift.threshold}."
    )
    rows = [(s.kind, s.name, f"{s.fitted_mean:.3g}", f"{s.seen_mean:.3g}") for s in drift.signals]
    return [verdict, Table(["Signal", "Name", "Fitted", "Seen"], rows)] if rows else [verdict]
