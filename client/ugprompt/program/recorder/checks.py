"""Compares a recording with its module, on graphs that the recording never saw."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from ugprompt.program.interpreter import Call, execute
from ugprompt.program.probe import agree, input_values, matching_form, prompt_gradient
from ugprompt.program.recorder.examples import Examples, arrays_of
from ugprompt.program.recorder.leaves import portable
from ugprompt.program.recorder.refusal import CannotRecord
from ugprompt.program.recorder.subject import SERVED, Subject
from ugprompt.program.recorder.tracer import Tracer
from ugprompt.program.schema import Program

_PROBE_SIZES = (6, 13, 9)
_PROMPT_SIZE = 0.1


def check_graphs_are_independent(subject: Subject, examples: Examples, position: int) -> None:
    graphs = examples.made_up(_PROBE_SIZES)
    together, again = (subject.plain(graphs)[position].flatten() for _ in range(2))
    if not agree(again, together):
        raise CannotRecord("it gives other scores each time. Something in it is random")
    alone = torch.cat([subject.plain([graph])[position].flatten() for graph in graphs])
    if not agree(alone, together):
        raise CannotRecord(
            "a graph's scores depend on the other graphs in its batch. A norm that does not get "
            "`batch`, or that keeps no running statistics, does that"
        )


def _unseen(examples: Examples) -> Iterator[tuple[str, list[Data]]]:
    """A branch on a size leaves no trace, so these go to both extremes."""
    if len(examples.graphs) > 1:
        yield "the examples", examples.graphs[:8]
    yield "the largest example", [max(examples.graphs, key=lambda graph: graph.num_nodes)]
    yield "a graph of one node", examples.made_up([1], edges=False)
    yield "graphs without edges", examples.made_up([3, 1], edges=False)
    yield "a graph of 300 nodes", examples.made_up([300])
    yield "a batch of 70 graphs", examples.made_up([3, 2] * 35)


@torch.no_grad()
def check_unseen_graphs(
    subject: Subject, examples: Examples, position: int, program: Program, calls: list[Call]
) -> None:
    for what, graphs in _unseen(examples):
        try:
            expected = portable(subject.plain(graphs)[position])
        except CannotRecord:
            continue  # where the module itself fails, there is no answer to match
        values = input_values(arrays_of(Batch.from_data_list(graphs)))
        try:
            result = execute(calls, values)[program.result]
            right = matching_form(program, result, expected.reshape(result.shape))
        except (IndexError, RuntimeError, ValueError):
            right = None
        if not right:
            raise CannotRecord(
                f"the recording gives other scores than the module on {what}. It may branch on a "
                f"size, or read another attribute. {SERVED}"
            )


@torch.enable_grad()
def make_probe(
    subject: Subject,
    examples: Examples,
    position: int,
    site: str,
    leaves: dict[nn.Module, nn.Module],
) -> dict[str, Tensor]:
    """The module's own output and gradient under a random prompt.

    The prompt also breaks ties in maxima, where rounding would decide which way a gradient flows.
    """
    batch = Batch.from_data_list(examples.made_up(_PROBE_SIZES))
    probe = arrays_of(batch.clone())

    def add_prompt(name: str, tensor: Tensor) -> None:
        if name == site:
            noise = torch.rand(tensor.shape, generator=torch.Generator().manual_seed(0))
            probe["prompt"] = (_PROMPT_SIZE * noise).requires_grad_()
            tensor.add_(probe["prompt"].to(tensor))

    # In-place residuals overwrite what the backward pass needs, unless it keeps copies.
    with torch.autograd.graph.saved_tensors_hooks(_copy, lambda tensor: tensor):
        output = Tracer(subject, leaves, add_prompt).run(batch)[position]
    output = output.reshape(len(output), -1)
    try:
        probe |= {"logits": output, "gradient": prompt_gradient(output, probe["prompt"])}
    except RuntimeError as error:
        raise CannotRecord(
            f"no gradient reaches x, so no prompt can be trained ({error})"
        ) from None
    if not (probe["logits"].isfinite().all() and probe["gradient"].isfinite().all()):
        raise CannotRecord("its output or its gradient holds NaN on graphs like the examples")
    return {name: portable(tensor) for name, tensor in probe.items()}


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone()
