"""An uploaded program is data: whatever it says, it is bounded, and only typed errors come out."""

import copy
import json
import random
from contextlib import suppress

import pytest
import torch
from safetensors.torch import load_file, save_file

from core.engine import FrozenModel
from core.models import Architecture, conform, load_model
from core.scoring import score
from tests.support.builders import CONVS, Stack, packed
from tests.support.modules import MODULES, build, examples
from ugprompt import export
from ugprompt.errors import InputError, LimitError
from ugprompt.program.files import PROGRAM_KEY, ModelFile
from ugprompt.program.functions import FUNCTIONS

X, BATCH = {"ref": "x"}, {"ref": "batch"}
ODD_VALUES = [
    *(None, True, 0, 1, -1, 2, 10**9, 10**30, 0.5, "", "x", "max", "os.system", [], [1, 2], {}),
    *(X, BATCH, {"ref": "nothing"}, {"weight": "layer0.bias"}, {"dtype": "int64"}),
    *({"symbol": "nan"}, {"tuple": [X, X]}, {"slice": [None, None, -1]}),
]


class Upload:
    def __init__(self, name, path):
        module, self.path = build(name), path
        self.tensors = copy.deepcopy(load_file(export(module, examples(module.kind), path)))
        self.program = json.loads(ModelFile.load(path).program.model_dump_json())

    def load(self, program=None):
        save_file(self.tensors, self.path, {PROGRAM_KEY: json.dumps(program or self.program)})
        return load_model(self.path)

    def load_with(self, *steps):
        """Each step is (op, args...); its result is called s0, s1 and so on."""
        added = [{"out": f"s{i}", "op": op, "args": args} for i, (op, *args) in enumerate(steps)]
        return self.load(self.program | {"steps": added + self.program["steps"]})


@pytest.fixture
def upload(tmp_path):
    return Upload("Tutorial", tmp_path / "model")


def made(index):
    return {"ref": f"s{index}"}


@pytest.mark.parametrize("op", ["load", "Tensor.apply_", "Tensor.type", "__import__", "os.system"])
def test_an_unlisted_operation_is_refused(op, upload):
    with pytest.raises(InputError, match="not a listed one"):
        upload.load_with((op, X))


@pytest.mark.parametrize(
    "layer",
    [
        {"type": "Sequential"},
        {"type": "GCNConv", "arguments": {"cached": True}},
        {"type": "SAGEConv", "arguments": {"aggr": "LSTMAggregation"}},
        {"type": "GINConv", "parts": [{"type": "GINConv"}]},
    ],
)
def test_an_unlisted_layer_or_constructor_argument_is_refused(layer, upload):
    upload.program["layers"]["extra"] = layer
    with pytest.raises(InputError) as refusal:
        upload.load()
    assert refusal.value.code == "unlisted_operation"


def test_a_layer_is_no_larger_than_its_weights(upload):
    upload.program["layers"]["layer0"]["arguments"] |= {"in_channels": 2**24, "out_channels": 2**24}
    with pytest.raises(InputError, match="has the shape"):
        upload.load()


ENORMOUS = {
    "a factory": [("zeros", [10**5, 10**4])],
    "a view": [("Tensor.expand", X, 10**9, -1, -1)],
    "a broadcast": [("ones", [10**5, 1]), ("ones", [10**5]), ("add", made(0), made(1))],
    "a product": [("ones", [10**5, 1]), ("t", made(0)), ("mm", made(0), made(1))],
    "repeats in a tensor": [("full", [1], 10**10), ("repeat_interleave", made(0))],
    "a size in a tensor": [("mul", BATCH, 10**9), ("global_add_pool", X, made(0))],
    "pieces": [("ones", [10**7]), ("unbind", made(0))],
    "attention": [("ones", [1, 1, 10**6, 1]), ("scaled_dot_product_attention", *[made(0)] * 3)],
    "the square of the batch": [("t", X), ("mm", X, made(0))],
    "steps": [("relu", X)] * 5000,
}


@pytest.mark.parametrize("way", ENORMOUS)
def test_asking_for_too_much_is_refused(way, upload):
    with pytest.raises(LimitError):
        upload.load_with(*ENORMOUS[way])


@pytest.mark.parametrize("limit", ["MAX_TOTAL_VALUES", "MAX_SECONDS"])
def test_the_whole_run_is_bounded_too(limit, upload, monkeypatch):
    monkeypatch.setattr(f"core.models.budget.{limit}", 0)
    with pytest.raises(LimitError):
        upload.load()


@pytest.mark.parametrize("target", [X, {"weight": "layer0.bias"}])
def test_a_step_may_not_write_to_its_arguments(target, upload):
    with pytest.raises(InputError, match="changes its arguments"):
        upload.load_with(("elu", target, 1.0, True))


@pytest.mark.parametrize(("key", "what"), [("layer2.weight", "logits"), ("probe/gradient",) * 2])
def test_the_server_replays_the_probe_itself(key, what, upload):
    upload.tensors[key] *= 1.1
    with pytest.raises(InputError, match=f"probe's {what.removeprefix('probe/')}"):
        upload.load()


def test_without_a_probe_a_file_cannot_call_itself_verified(upload):
    model = upload.load()
    assert model.verified
    model.save(upload.path)
    assert not load_model(upload.path).verified


def test_graphs_may_not_see_each_other(upload):
    upload.program["steps"][0]["args"][0] = made(1)
    with pytest.raises(InputError, match="depend on the other graphs"):
        upload.load_with(("mean", X, 0), ("sub", X, made(0)))


def test_a_recurrent_layer_with_the_wrong_weights_does_not_crash_the_process(upload):
    shapes = [1, 3, 12], [1, 3, 6], [24, 12], [0, 3], [24]
    x, state, first, second, bias = map(made, range(5))
    lstm = "lstm", x, [state, state], [first, second, bias, bias], True, 1, 0, False, False, False
    with pytest.raises(InputError, match="do not fit"):
        upload.load_with(*(("ones", shape) for shape in shapes), lstm)


def test_a_later_format_is_refused(upload):
    with pytest.raises(InputError, match="format"):
        upload.load(upload.program | {"format": 2})


def slots(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from slots(tree[key])


@pytest.mark.parametrize("name", ["JumpingKnowledge", "CodesBesideNumbers"])
def test_a_changed_program_raises_only_input_errors(name, tmp_path):
    upload, rng, refused = Upload(name, tmp_path / "model"), random.Random(0), 0
    graphs = packed(examples(MODULES[name].kind))
    for _ in range(100):
        program = copy.deepcopy(upload.program)
        holder, key = rng.choice(list(slots(program)))
        holder[key] = rng.choice(ODD_VALUES)
        try:
            model = upload.load(program)
            score(FrozenModel(model), None, conform(model.program, graphs))
        except InputError:
            refused += 1
    assert refused > 50


def test_any_function_with_any_arguments_raises_only_input_errors(upload):
    rng = random.Random(0)
    for op in rng.sample(sorted(FUNCTIONS), 120):
        with suppress(InputError):
            upload.load_with((op, X, *rng.choices(ODD_VALUES, k=rng.randrange(4))))


@pytest.mark.parametrize("save", [torch.save, save_file])
def test_a_damaged_file_raises_only_input_errors(save, tmp_path):
    module, path, rng = Stack("gin", "batch"), tmp_path / "checkpoint", random.Random(0)
    save(module.state_dict(), path)
    whole = path.read_bytes()
    for _ in range(150):
        damaged = bytearray(whole[: rng.choice([len(whole)] * 4 + [rng.randrange(len(whole))])])
        for _ in range(min(3, len(damaged))):
            damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        path.write_bytes(damaged)
        with suppress(InputError):
            load_model(path, Architecture(**module.architecture))


@pytest.mark.parametrize("conv", CONVS)
def test_any_keys_and_shapes_raise_only_input_errors(conv, tmp_path):
    module, path, rng = Stack(conv, "batch"), tmp_path / "checkpoint", random.Random(0)
    words = ["nn", "lin", "lin_l", "weight", "bias", "0", "²", "eps", "att_src", "running_mean", ""]
    for _ in range(60):
        weights = module.state_dict()
        parts = rng.choice(list(weights)).split(".")
        if rng.random() < 0.6:
            parts[rng.randrange(len(parts)) :] = rng.choices(words, k=rng.randrange(1, 4))
        weights[".".join(parts)] = torch.ones(rng.choices([0, 1, 12, 16], k=rng.randrange(4)))
        save_file(weights, path)
        with suppress(InputError):
            load_model(path, rng.choice([None, Architecture(**module.architecture)]))
