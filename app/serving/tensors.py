"""The messages of the Open Inference Protocol: named tensors in, named tensors out."""

import math
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from app.serving.messages import PredictOptions, decode
from app.serving.predictor import Answer
from app.serving.targets import Target
from core.graphs import GraphLimits, Graphs, from_arrays
from core.graphs.arrays import ARRAY_NAMES, NAME_LISTS
from ugprompt.errors import InputError

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
    "FP16", "FP32", "FP64",
]  # fmt: skip
INPUT_NAMES = sorted(ARRAY_NAMES - {"y", *NAME_LISTS})
Side = Annotated[int, msgspec.Meta(ge=0, lt=2**30)]
Parameters = dict[str, bool | int | float | str]


class InputTensor(msgspec.Struct):
    name: str
    shape: Annotated[list[Side], msgspec.Meta(min_length=1, max_length=2)]
    datatype: Datatype
    parameters: Parameters = {}
    data: list[float | bool | list[float | bool]] | None = None


class RequestedOutput(msgspec.Struct):
    name: Literal["scores", "labels", "base_scores"]


class InferenceRequest(msgspec.Struct):
    inputs: list[InputTensor]
    outputs: list[RequestedOutput] = []
    id: str | None = None
    parameters: Parameters = {}


class OutputTensor(msgspec.Struct):
    name: str
    shape: list[int]
    datatype: Datatype
    data: list[float]


class InferenceResponse(msgspec.Struct, omit_defaults=True):
    model_name: str
    parameters: Parameters
    outputs: list[OutputTensor]
    id: str | None = None


_decoder = msgspec.json.Decoder(InferenceRequest)


class Inference:
    """One request, and the answer in the form that it asks for."""

    def __init__(self, deployment: str, body: bytes, json_bytes: int) -> None:
        self._deployment, self._body, self._json_bytes = deployment, memoryview(body), json_bytes
        self._wanted = ["scores", "labels"]
        self._id: str | None = None

    def read(self, limits: GraphLimits) -> tuple[PredictOptions, Graphs]:
        request = decode(_decoder, self._body[: self._json_bytes])
        self._id = request.id
        self._wanted = [output.name for output in request.outputs] or self._wanted
        arrays, rest = {}, self._body[self._json_bytes :]
        for tensor in request.inputs:
            if tensor.name not in INPUT_NAMES or tensor.name in arrays:
                names = ", ".join(INPUT_NAMES)
                raise InputError(f"The input {tensor.name!r} is repeated, or not one of {names}.")
            arrays[tensor.name], rest = _array(tensor, rest)
        options = PredictOptions(
            deployment=self._deployment,
            include_base="base_scores" in self._wanted,
            add_reverse_edges=request.parameters.get("add_reverse_edges") is True,
        )
        return options, from_arrays(arrays, limits)

    def encode(self, answer: Answer) -> bytes:
        outputs = [
            OutputTensor(
                name,
                list(answer[name].shape),
                "INT64" if name == "labels" else "FP32",
                answer[name].ravel().tolist(),
            )
            for name in self._wanted
        ]
        served_by = {"model": answer["model"], "prompt": answer["prompt"]}
        response = InferenceResponse(self._deployment, served_by, outputs, self._id)
        return msgspec.json.encode(response)


def _array(tensor: InputTensor, rest: memoryview) -> tuple[np.ndarray, memoryview]:
    """The tensor, and the binary data that is left for later ones."""
    dtype = np.dtype(tensor.datatype.lower().replace("fp", "float"))
    size = 0 if tensor.data is not None else math.prod(tensor.shape) * dtype.itemsize
    try:
        if tensor.data is not None:
            # Not cast to its datatype, which would turn the node 1.5 into 1.
            values = np.array(tensor.data, dtype=np.bool_ if dtype.kind == "b" else np.float64)
        elif tensor.parameters.get("binary_data_size") == size:
            values = np.frombuffer(rest[:size], dtype).copy()
        else:
            raise ValueError(f"it needs `data`, or a `binary_data_size` of {size}")
        return values.reshape(tensor.shape), rest[size:]
    except ValueError as error:
        raise InputError(f"The input {tensor.name} does not fit its shape: {error}") from None


def describe(target: Target) -> dict[str, Any]:
    """The usual inputs and the outputs, for a model's metadata."""
    program = target.model.program
    classes = len(target.class_names or ()) or program.classes or -1
    by_node = program.task == "node" or getattr(target.adapter, "hops", None)
    inputs = {"x": ("FP32", [-1, program.features]), "edge_index": ("INT64", [2, -1])}
    inputs["nodes" if by_node else "ptr"] = ("INT64", [-1])
    if program.edge_features is not None:
        inputs["edge_attr"] = ("FP32", [-1, program.edge_features])
    if program.edge_weight == "required":
        inputs["edge_weight"] = ("FP32", [-1])
    outputs = {
        "scores": ("FP32", [-1, classes]),
        "labels": ("INT64", [-1, classes] if target.independent else [-1]),
    }
    return {
        side: [{"name": name, "datatype": kind, "shape": shape} for name, (kind, shape) in tensors]
        for side, tensors in (("inputs", inputs.items()), ("outputs", outputs.items()))
    }
