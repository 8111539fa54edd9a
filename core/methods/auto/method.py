"""Tries a repair of the features, then self-training, then the labels, and keeps at most one."""

from core.methods.auto.blind import restore_codings
from core.methods.auto.labelled import Labels
from core.methods.auto.sample import LEAST_ITEMS, Sample, Trial
from core.methods.auto.self_training import NAME as SELF_TRAINING
from core.methods.auto.self_training import self_train
from core.methods.auto.with_norms import match_norms
from core.methods.auto.with_profile import match_profile
from core.methods.task import Method, Result, Settings, Task
from core.prompts import Identity, InputPrompt

UNCHANGED = "The model is left as it is."
MINOR_REPAIR = 0.25  # of the predictions


class AutoSettings(Settings):
    """There is nothing to tune, as there are no labels to tune on."""


def train(task: Task, settings: AutoSettings) -> Result:
    if len(task.items) < LEAST_ITEMS:
        return Result(
            Identity(),
            f"{UNCHANGED} There is too little to adapt on: telling a shift from chance takes at "
            f"least {LEAST_ITEMS} items, and the job has {len(task.items)}.",
        )
    sample = Sample(task)
    trials = _label_free_trials(sample)
    if task.labels is not None:
        trials = Labels(sample, task.labels).choose(trials)
    candidates = [trial.candidate() for trial in trials]
    for trial in trials:
        if trial.kept and trial.prompt:
            return Result(trial.prompt, trial.reason, candidates)
    # Self-training has no evidence where it does not apply, and then explains nothing.
    told = [t.reason for t in trials if t.evidence or t.name != SELF_TRAINING]
    return Result(Identity(), " ".join([UNCHANGED, *told]), candidates)


def _label_free_trials(sample: Sample) -> list[Trial]:
    repair = _repair_features(sample)
    if repair.kept and repair.prompt and _changed_share(sample, repair.prompt) > MINOR_REPAIR:
        return [repair]
    trained = self_train(sample)
    if repair.kept and trained.kept:
        repair.kept = False
        repair.reason += " But that changes few predictions, so it gives way to self-training."
    return [repair, trained]


def _repair_features(sample: Sample) -> Trial:
    if sample.model.program.categorical:
        return Trial("Repair features", "The features are category codes, which have no scale.")
    if sample.task.profile is not None:
        return match_profile(sample, sample.task.profile)
    # Batch norms are the better witness, so where a model has them, codings alone do not decide.
    return match_norms(sample) or restore_codings(sample)


def _changed_share(sample: Sample, prompt: InputPrompt) -> float:
    before, after = (sample.run(each).logits.argmax(1) for each in (Identity(), prompt))
    return float((before != after).float().mean())


AUTO = Method(
    "Repairs the shift that it finds evidence of, and otherwise leaves the model as it is.",
    AutoSettings,
    train,
    independent_labels=True,
)
