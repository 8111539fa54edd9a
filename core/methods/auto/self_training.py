"""Self-training, for redundant features on graphs whose linked nodes share classes.

Both presumptions are tested first. The prompt is then kept only if, where it changes a node's
class, the node's neighbours side with it.
"""

from dataclasses import replace

import torch
from torch import Tensor

from core.engine import Batch, NodeItems
from core.engine.nodes import WHOLE_PASS_BYTES
from core.methods.auto.sample import Sample, Trial
from core.methods.auto.self_training_evidence import Votes, Witnesses
from core.methods.auto.self_training_student import Student
from core.methods.task import Task
from ugprompt.prompts import ClassTokenPrompt

NAME = "Self-training"
LEAST_FEATURES = 64
LEAST_ITEMS = 100
LEAST_LINKED_NODES = 100
LEAST_REDUNDANCY = 0.08
LEAST_HOMOPHILY = 0.5
LEAST_VOTE_ERRORS = 2.33  # one-sided 1%, for each strength tried
STRENGTHS = (1.0, 2.0, 4.0)
MOST_SHARE_GAP = 0.15  # total variation; beyond it, the class shares have changed
PASS_MEMORY = 0.25  # of a training step's


@torch.no_grad()
def self_train(sample: Sample) -> Trial:
    task = sample.task
    if obstacle := _obstacle(task):
        return Trial(NAME, f"Self-training does not apply: {obstacle}.")
    batch = _batch(sample)
    witnesses = Witnesses(task.model, batch)
    if len(witnesses) < LEAST_LINKED_NODES:
        return Trial(NAME, "Self-training does not apply: too few nodes are linked to check it.")
    student = Student(task.model, batch, task.seed)
    presumptions = witnesses.presumptions(student.mean)
    evidence = presumptions._asdict()
    if presumptions.redundancy < LEAST_REDUNDANCY:
        reason = "Self-training was not tried: the features do not bear each other out on a class."
        return Trial(NAME, reason, evidence=evidence)
    if presumptions.homophily < LEAST_HOMOPHILY:
        reason = "Self-training was not tried: linked nodes do not tend to share a class."
        return Trial(NAME, reason, evidence=evidence)
    trial = Trial(
        NAME, "Self-training needs two classes with items to learn from.", evidence=evidence
    )
    for shares, origin in _share_choices(task, student.shares):
        if student.taught(shares).sum() < 2:
            continue
        prompt, strength, votes = _best_strength(student, witnesses, shares)
        kept = votes.errors >= LEAST_VOTE_ERRORS
        figures = {"strength": strength, "vote_margin": votes.margin, "vote_errors": votes.errors}
        reason = "Self-training was dropped: neighbours did not clearly side with its changes."
        if kept:
            reason = (
                "Linked nodes tend to share a class, so the prompt learned from the model's own "
                f"predictions which features mark each class here, at {origin}. Where it changes "
                "a node's class, the neighbours tend to side with the change."
            )
        trial = Trial(NAME, reason, prompt, kept, evidence | figures)
        if kept:
            break
    return trial


def _obstacle(task: Task) -> str | None:
    model, program = task.model, task.model.program
    if model.independent or task.graphs.pairs is not None:
        return "it presumes that each node has one class"
    if program.categorical or program.features < LEAST_FEATURES:
        return f"it needs {LEAST_FEATURES} or more numeric features"
    if len(task.items) < LEAST_ITEMS:
        return f"it needs {LEAST_ITEMS} or more items"
    if isinstance(task.items, NodeItems):
        needs = PASS_MEMORY * model.node_bytes * task.items.whole.links.size
        if needs > WHOLE_PASS_BYTES[model.device.type]:
            return "the graph is too large for one pass"
    return None


def _batch(sample: Sample) -> Batch:
    """Smoothing reaches further than the model does, so a neighbourhood would not do."""
    items = sample.task.items
    if not isinstance(items, NodeItems):
        return sample.batch
    chosen, nodes = torch.from_numpy(sample.indices).to(items.device), items.whole.nodes
    return replace(items.whole, nodes=chosen if nodes is None else nodes[chosen])


def _share_choices(task: Task, predicted: Tensor) -> list[tuple[Tensor, str]]:
    """The class shares to train toward, best founded first. The vote catches a wrong one."""
    choices = []
    if task.class_prior is not None:
        choices.append((predicted.new_tensor(task.class_prior), "the class shares that you gave"))
    elif task.profile is not None:
        source = predicted.new_tensor(task.profile.shares)
        # A small gap may be the model's bias or a real change, so halfway is the safe guess.
        if (source - predicted).abs().sum() / 2 <= MOST_SHARE_GAP:
            choices.append(((source + predicted) / 2, "class shares drawn toward the source's"))
    return [*choices, (predicted, "the class shares that the model predicts")]


def _best_strength(
    student: Student, witnesses: Witnesses, shares: Tensor
) -> tuple[ClassTokenPrompt, float, Votes]:
    tried = []
    for strength in STRENGTHS:
        prompt, attention = student.train(shares, strength)
        tried.append((prompt, strength, witnesses.votes(attention, prompt.tokens)))
    return max(tried, key=lambda attempt: attempt[2].errors)
