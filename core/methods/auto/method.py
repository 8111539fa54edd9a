"""Tries the candidates in turn, from the best founded on, and stops at the first that holds."""

from collections.abc import Iterator

from core.methods.auto.blind import restore_codings
from core.methods.auto.labelled import Labels
from core.methods.auto.sample import LEAST_ITEMS, Sample, Trial
from core.methods.auto.self_training import self_train
from core.methods.auto.with_norms import match_norms
from core.methods.auto.with_profile import match_profile
from core.methods.task import Method, Result, Settings, Task
from core.prompts import Identity

UNCHANGED = "The model is left as it is."


class AutoSettings(Settings):
    """There is nothing to tune, as there are no labels to tune on."""


def train(task: Task, settings: AutoSettings) -> Result:
    if len(task.items) < LEAST_ITEMS:
        return Result(
            Identity(),
            f"{UNCHANGED} There is too little to adapt on: telling a shift from chance takes at "
            f"least {LEAST_ITEMS} items, and the job has {len(task.items)}.",
        )
    sample, trials = Sample(task), []
    for trial in _label_free_trials(sample):
        trials.append(trial)
        if trial.kept:
            break
    if task.labels is not None:
        trials = Labels(sample, task.labels).choose(trials)
    candidates = [trial.candidate() for trial in trials]
    for trial in trials:
        if trial.kept and trial.prompt:
            return Result(trial.prompt, trial.reason, candidates)
    return Result(Identity(), " ".join([UNCHANGED, *(t.reason for t in trials)]), candidates)


def _label_free_trials(sample: Sample) -> Iterator[Trial]:
    task = sample.task
    if task.model.program.categorical:
        yield Trial("Repair features", "The features are category codes, which have no scale.")
    elif task.profile is not None:
        yield match_profile(sample, task.profile)
    else:
        # Batch norms are the better witness, so where they speak, codings have no say.
        yield match_norms(sample) or restore_codings(sample)
    yield self_train(sample)


AUTO = Method(
    "Repairs the shift that it finds evidence of, and otherwise leaves the model as it is.",
    AutoSettings,
    train,
    independent_labels=True,
)
