"""Turns a live PyG module into a file that a ugprompt service accepts."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

import torch
from pydantic import ValidationError
from torch import Tensor, nn
from torch_geometric.data import Batch

from ugprompt.program.files import ModelFile
from ugprompt.program.functions import FUNCTIONS
from ugprompt.program.interpreter import Call, build_calls, execute, references
from ugprompt.program.notation import encode
from ugprompt.program.probe import agree, input_values, replay_fault
from ugprompt.program.recorder import checks
from ugprompt.program.recorder.categories import count_categories
from ugprompt.program.recorder.examples import Examples
from ugprompt.program.recorder.leaves import describe, rebuilt
from ugprompt.program.recorder.marking import Marker, Output
from ugprompt.program.recorder.merging import merge
from ugprompt.program.recorder.refusal import CannotRecord
from ugprompt.program.recorder.subject import Subject
from ugprompt.program.recorder.tracer import Trace, Tracer
from ugprompt.program.schema import Coded, Layer, Program, Step, invalid

# The nodes of each graph in each run. No two totals, counts or maxima vary alike.
_RUNS = ((7, 4), (5, 9, 3), (6, 12, 4, 8, 2))


def export(module: nn.Module, examples: Any, path: str | Path, **options: Any) -> Path:
    """Writes the module, with a probe, for upload as a `checkpoint`. `options`: see `record`."""
    record(module, examples, **options).save(Path(path))
    return Path(path)


@torch.inference_mode(False)
def record(
    module: nn.Module,
    examples: Any,
    *,
    forward: Callable[[Batch], Any] | None = None,
    output: Output | None = None,
    scaler: Any = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    undirected: bool | None = None,
) -> ModelFile:
    """Records the module in evaluation mode, or raises an `InputError` that says why it cannot.

    examples: PyG `Data` as the module takes them, so after any scaler; a list, batch or dataset.
    forward: calls the module on a `Batch`, where its signature does not say how.
    output: "sigmoid" for logits of independent labels, "embedding" for a bare encoder.
    scaler: a fitted scikit-learn `StandardScaler`, or {"mean": [...], "scale": [...]}.
    undirected: whether to refuse graphs that list each edge once; by default, as the examples are.
    """
    if output not in (None, "softmax", "sigmoid", "embedding"):
        raise CannotRecord(f"`output` is {output}, and regression models are not supported")
    examples = Examples(examples)
    subject = Subject(module, examples, forward)
    traces, leaves = _trace(subject, examples)
    marker = Marker(merge(traces), traces)
    checks.check_graphs_are_independent(subject, examples, marker.position())
    marked = marker.mark(output)
    layers, steps, weights = _write(marked.calls, traces[0])
    probe = checks.make_probe(subject, examples, marked.position, marked.marks.prompt, leaves)

    used = {name for call in marked.calls for name in references(call)}
    values = input_values(probe)
    categories = {
        name: count_categories(marked.calls, values, name)
        for name in get_args(Coded)
        if name in used
    }
    try:
        program = Program(
            task="graph" if marked.marks.pooled else "node",
            features=probe["x"].shape[1],
            categorical=marked.marks.prompt != "x",
            classes=max(2, marked.width) if marked.marks.logits else None,
            output="sigmoid" if marked.output == "sigmoid" and marked.width > 1 else "softmax",
            edge_features=probe["edge_attr"].shape[1] if "edge_attr" in used else None,
            edge_weight="required" if "edge_weight" in used else "unused",
            categories={name: counts for name, counts in categories.items() if any(counts)},
            undirected=examples.undirected if undirected is None else undirected,
            scaler=_scaler_fields(scaler, probe["x"].shape[1]),
            feature_names=None if feature_names is None else list(map(str, feature_names)),
            class_names=None if class_names is None else list(map(str, class_names)),
            layers=layers,
            steps=steps,
            marks=marked.marks,
        )
    except ValidationError as error:
        raise invalid(error) from None

    calls = build_calls(program, weights, "cpu")
    checks.check_unseen_graphs(subject, examples, marked.position, program, calls)
    if fault := replay_fault(program, calls, probe):
        raise CannotRecord(f"under a prompt, the recording misses the module's {fault}")
    return ModelFile(program, weights, verified=True, probe=probe)


@torch.no_grad()
def _trace(subject: Subject, examples: Examples) -> tuple[list[Trace], dict[nn.Module, nn.Module]]:
    """A layer stays whole only if its rebuilt copy gives the same; otherwise it is opened."""
    subject.plain(examples.made_up(_RUNS[0]))  # lazy layers make their weights
    leaves = {part: copy for part in subject.module.modules() if (copy := rebuilt(part))}
    while True:
        tracers = [Tracer(subject, leaves) for _ in _RUNS]
        for tracer, sizes in zip(tracers, _RUNS, strict=True):
            tracer.run(Batch.from_data_list(examples.made_up(sizes)))
        traces = [tracer.trace for tracer in tracers]
        wrong = {c.function for t in traces for c in t.calls if _is_wrong_copy(c, t.values)}
        if not wrong:
            return traces, leaves
        leaves = {part: copy for part, copy in leaves.items() if copy not in wrong}


def _is_wrong_copy(call: Call, values: dict[str, Any]) -> bool:
    if not isinstance(call.function, nn.Module):
        return False
    expected = values[call.out]
    try:
        return expected is None or not agree(execute([call], dict(values))[call.out], expected)
    except (IndexError, RuntimeError, ValueError):
        return True


def _write(
    calls: list[Call], trace: Trace
) -> tuple[dict[str, Layer], list[Step], dict[str, Tensor]]:
    names: dict[nn.Module, str] = {}
    weights: dict[str, Tensor] = {}

    def store(tensor: Tensor) -> str:
        weights[key := f"constant{len(weights)}"] = tensor
        return key

    steps = []
    for call in calls:
        op = call.op
        if isinstance(call.function, nn.Module):
            op = names.setdefault(call.function, f"layer{len(names)}")
            weights |= call.function.state_dict(prefix=f"{op}.")
        elif op not in FUNCTIONS:
            raise CannotRecord(f"{op} at {trace.places[call.out]} is not a listed operation")
        kwargs = {key: encode(value, store) for key, value in call.kwargs.items()}
        steps.append(Step(out=call.out, op=op, args=encode(list(call.args), store), kwargs=kwargs))
    return {name: describe(layer) for layer, name in names.items()}, steps, weights


def _scaler_fields(scaler: Any, width: int) -> Any:
    if not hasattr(scaler, "with_mean"):
        return scaler
    return {
        "mean": scaler.mean_.tolist() if scaler.with_mean else [0] * width,
        "scale": scaler.scale_.tolist() if scaler.with_std else [1] * width,
    }
