"""Tries the candidates in turn, from the best founded on, and stops at the first that holds."""

from collections.abc import Iterator

from core.methods.auto.blind import restore_codings
from core.methods.auto.sample import Sample, Trial
from core.methods.auto.with_profile import match_profile
from core.methods.task import Method, Result, Settings, Task
from core.prompts import Identity

LEAST_ITEMS = 20


class AutoSettings(Settings):
    """There is nothing to tune, as there are no labels to tune on."""


def train(task: Task, settings: AutoSettings) -> Result:
    if len(task.items) < LEAST_ITEMS:
        return Result(
            Identity(),
            f"There is too little to adapt on: telling a shift from chance takes at least "
            f"{LEAST_ITEMS} items, and the job has {len(task.items)}. The model is left as it is.",
        )
    trials = []
    for trial in _label_free_trials(task):
        trials.append(trial)
        if trial.kept:
            break
    candidates = [trial.candidate() for trial in trials]
    for trial in trials:
        if trial.kept and trial.prompt:
            return Result(trial.prompt, trial.reason, candidates)
    reasons = " ".join(trial.reason for trial in trials)
    return Result(Identity(), f"The model is left as it is. {reasons}", candidates)


def _label_free_trials(task: Task) -> Iterator[Trial]:
    if task.model.program.categorical:
        yield Trial("Repair features", "The features are category codes, which have no scale.")
    elif task.profile is not None:
        yield match_profile(Sample(task), task.profile)
    else:
        yield restore_codings(Sample(task))


AUTO = Method(
    "Repairs the shift that it finds evidence of, and otherwise leaves the model as it is.",
    AutoSettings,
    train,
    independent_labels=True,
)
