"""Calls the user's module the way that its signature asks for."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from ugprompt.program.recorder.examples import FIELDS, Examples
from ugprompt.program.recorder.refusal import CannotRecord

# The attribute of a batch that a parameter of each name gets.
PARAMETERS = {
    **{name: name for name in (*FIELDS, "edge_index", "batch", "ptr", "num_graphs")},
    **dict.fromkeys(("h", "feat", "feats", "features", "node_features", "node_feats"), "x"),
    **dict.fromkeys(("batch_idx", "batch_index"), "batch"),
    "edge_weights": "edge_weight",
    "edge_features": "edge_attr",
    "batch_size": "num_graphs",
}
SERVED = "A served model gets only x, edge_index, edge_attr, edge_weight, batch and ptr"
FORWARD_HINT = "pass forward=lambda data: module(...)"


class Subject:
    def __init__(
        self, module: nn.Module, examples: Examples, forward: Callable[[Batch], Any] | None
    ) -> None:
        if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
            raise CannotRecord("it is TorchScript. Export the module that was scripted")
        for name, part in module.named_modules():
            if getattr(part, "cached", False) is True:
                raise CannotRecord(
                    f"{name} has cached=True, so it answers for the first graph that it saw. "
                    "Build it with cached=False; the weights are the same"
                )
        self.module = module = getattr(module, "_orig_mod", module)
        weight = next((p for p in module.parameters() if p.is_floating_point()), torch.empty(0))
        self._device = weight.device
        like = {name: examples.largest[name] for name in examples.rows}
        self._flat = {name for name in like if like[name].dim() == 1} - {"edge_weight"}
        self._dtypes = {
            name: weight.dtype if value.is_floating_point() else value.dtype
            for name, value in like.items()
        }
        self._forward = forward or _bind(module, examples.largest)
        # Integer features that the module only casts are numbers to prompt, not codes to look up.
        if not like["x"].is_floating_point():
            self._dtypes["x"] = weight.dtype
            try:
                self.plain(examples.made_up([3, 4]))
            except CannotRecord:
                self._dtypes["x"] = like["x"].dtype

    def __call__(self, batch: Batch) -> list[Tensor]:
        """The tensors that the module returns. It may change `batch`."""
        for name, dtype in self._dtypes.items():
            batch[name] = (batch[name].squeeze(1) if name in self._flat else batch[name]).to(dtype)
        try:
            with _evaluating(self.module):
                return list(_tensors(self._forward(batch.to(self._device))))
        except CannotRecord:
            raise
        except Exception as error:
            reason = f"it fails on graphs like the examples ({type(error).__name__}: {error})"
            advice = f"{SERVED}, of any size. To call it another way, {FORWARD_HINT}"
            raise CannotRecord(f"{reason}. {advice}") from error

    @torch.no_grad()
    def plain(self, graphs: list[Data]) -> list[Tensor]:
        return self(Batch.from_data_list(graphs).clone())


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        # cuDNN's recurrent layers have no backward pass in evaluation mode.
        with torch.backends.cudnn.flags(enabled=False):
            yield
    finally:
        for part, training in modes.items():
            part.training = training


def _tensors(output: Any) -> Iterator[Tensor]:
    if isinstance(output, Tensor):
        yield output
    elif isinstance(output, Mapping | tuple | list):
        for item in output.values() if isinstance(output, Mapping) else output:
            yield from _tensors(item)


def _bind(module: nn.Module, example: Data) -> Callable[[Batch], Any]:
    parameters = [
        parameter
        for parameter in inspect.signature(module.forward).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    names = [parameter.name for parameter in parameters]
    required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    if len(required) <= 1 and "edge_index" not in names:
        return module
    for name in names:
        if name not in PARAMETERS and name in example and name != "y":
            raise CannotRecord(f"it takes `{name}`. {SERVED}")
        if name not in PARAMETERS and name in required:
            raise CannotRecord(f"its parameter `{name}` has no known meaning: {FORWARD_HINT}")
    known = [name for name in names if name in PARAMETERS]
    return lambda batch: module(**{name: getattr(batch, PARAMETERS[name]) for name in known})
