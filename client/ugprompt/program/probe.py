"""Replays a program on a few graphs, and compares it with what the user's own model gave."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ugprompt.program.interpreter import Call, execute
from ugprompt.program.schema import Program

TOLERANCE = 1e-4
Form = Callable[[Tensor], Tensor]


def input_values(arrays: dict[str, Tensor]) -> dict[str, Any]:
    """A program's inputs, from graphs in the .npz layout."""
    ptr = arrays["ptr"]
    given = {name: arrays.get(name) for name in ("x", "edge_index", "edge_attr", "edge_weight")}
    batch = torch.repeat_interleave(ptr.diff())
    return given | {"ptr": ptr, "batch": batch, "graph_count": len(ptr) - 1}


def agree(got: Tensor, expected: Tensor, tolerance: float = TOLERANCE, floor: float = 1.0) -> bool:
    """Rounding errors grow with the largest entry, so the tolerance does too, above `floor`."""
    if got.shape != expected.shape or not expected.numel():
        return got.shape == expected.shape
    scale = max(floor, expected.nan_to_num(0, 0, 0).abs().max().item())
    return torch.allclose(got, expected, rtol=0, atol=tolerance * scale, equal_nan=True)


def matching_form(
    program: Program, result: Tensor, expected: Tensor, tolerance: float = TOLERANCE
) -> Form | None:
    """The user's model may answer with logits, with probabilities or with their logarithms."""
    forms: list[Form] = [torch.clone]
    if program.classes and (program.output == "sigmoid" or result.shape[1] == 1):
        forms += [torch.sigmoid, F.logsigmoid]
    elif program.classes:
        forms += [lambda logits: logits.softmax(1), lambda logits: logits.log_softmax(1)]
    return next((form for form in forms if agree(form(result), expected, tolerance)), None)


def prompt_gradient(output: Tensor, prompt: Tensor) -> Tensor:
    """Of an uneven sum of the outputs: the plain sum of probabilities has no gradient."""
    uneven = torch.arange(output.numel(), device=output.device).cos().view(output.shape)
    return torch.autograd.grad((output * uneven).sum(), prompt)[0]


@torch.enable_grad()
def replay_fault(program: Program, calls: list[Call], probe: dict[str, Tensor]) -> str | None:
    """Which of an exported probe's `logits` and `gradient` the program misses, under `prompt`."""
    prompt = probe["prompt"].clone().requires_grad_()
    values = input_values(probe)
    if program.marks.prompt == "x":
        values["x"] = values["x"] + prompt
    result = execute(calls, values, {program.marks.prompt: prompt.add})[program.result]
    form = matching_form(program, result.detach(), probe["logits"])
    if form is None:
        return "logits"
    gradient = prompt_gradient(form(result), prompt)
    return None if agree(gradient, probe["gradient"], 10 * TOLERANCE, floor=1e-3) else "gradient"
