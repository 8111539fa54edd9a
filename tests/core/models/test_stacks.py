"""A state dict with an architecture, or with a probe, is the user's model."""

from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn

from tests.support.builders import CONVS, POOLS, Stack, batch_norm
from ugprompt.errors import DetailedInputError, InputError


class Varied(nn.Module):
    def __init__(self, architecture, conv=None, widths=(6, 8, 8), head=None):
        super().__init__()
        torch.manual_seed(0)
        self.architecture = {"conv": "gcn", "activation": "relu", "pool": "mean"} | architecture
        conv = conv or CONVS[self.architecture["conv"]]
        norm = {"batch": batch_norm, "layer": nn.LayerNorm}.get(architecture.get("norm"))
        self.convs = nn.ModuleList(conv(*pair) for pair in pairwise(widths))
        self.norms = nn.ModuleList((norm or nn.Identity)(width) for width in widths[1:])
        self.head = head() if head else nn.Linear(widths[-1], 3)
        self.eval()

    def forward(self, x, edge_index, batch):
        said = self.architecture
        for conv, norm in zip(self.convs, self.norms, strict=True):
            active = said.get("last_activation", True) or conv is not self.convs[-1]
            act = getattr(F, said["activation"]) if active else torch.clone
            x = conv(x, edge_index)
            x = norm(act(x)) if said.get("norm_after_activation") else act(norm(x))
        return self.head(POOLS[said["pool"]](x, batch) if said["pool"] in POOLS else x)


def deep_head():
    return nn.Sequential(nn.Linear(8, 5), nn.Tanh(), nn.Dropout(), nn.Linear(5, 3))


def normed_head():
    return nn.Sequential(nn.Linear(8, 8), batch_norm(8), nn.ReLU(), nn.Linear(8, 3))


def gin_with_norm(width_in, width_out):
    layers = nn.Linear(width_in, 7), batch_norm(7), nn.ReLU(), nn.Linear(7, width_out)
    return gnn.GINConv(nn.Sequential(*layers), eps=0.3, train_eps=True)


VARIATIONS = {
    **{conv: ({"conv": conv, "norm": "batch", "pool": "sum"}, {}) for conv in CONVS},
    "max pool": ({"pool": "max", "activation": "elu"}, {}),
    "nodes": ({"pool": "none", "activation": "gelu"}, {}),
    "no last activation": ({"last_activation": False, "activation": "tanh"}, {}),
    "norm last": ({"norm": "batch", "norm_after_activation": True}, {}),
    "layer norm": ({"norm": "layer", "activation": "silu"}, {}),
    "mlp head": ({"head_activation": "tanh"}, {"head": deep_head}),
    "norm in the head": ({"norm": "batch"}, {"head": normed_head}),
    "no head": ({"pool": "none", "last_activation": False}, {"head": nn.Identity}),
    "heads side by side": ({"conv": "gat"}, {"conv": lambda i, o: gnn.GATConv(i, o // 4, 4)}),
    "heads averaged": ({"conv": "gat"}, {"conv": lambda i, o: gnn.GATConv(i, o, 3, False)}),
    "sage max": (
        {"conv": "sage", "aggregation": "max"},
        {"conv": lambda i, o: gnn.SAGEConv(i, o, "max")},
    ),
    "gin with a norm": ({"conv": "gin"}, {"conv": gin_with_norm}),
    "gin of PyG's MLP": ({"conv": "gin"}, {"conv": lambda i, o: gnn.GINConv(gnn.MLP([i, 9, o]))}),
    "no bias": ({"bias": False}, {"conv": lambda i, o: gnn.GCNConv(i, o, bias=False)}),
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_each_variation_gives_the_modules_scores(name, upload, assert_scores):
    module = Varied(VARIATIONS[name][0], **VARIATIONS[name][1])
    file = upload(module.state_dict(), module.architecture)
    assert not file.verified
    assert_scores(file, module)


@pytest.mark.parametrize("name", VARIATIONS)
def test_a_probe_alone_finds_each_variation(name, upload, assert_scores):
    module = Varied(VARIATIONS[name][0], **VARIATIONS[name][1])
    file = upload(module.state_dict(), probe=module)
    assert file.verified
    assert_scores(file, module)


def test_twelve_layers_run_in_their_true_order(upload, assert_scores):
    module = Varied({"conv": "graphconv", "norm": "layer"}, widths=[6] * 13)
    assert_scores(upload(module.state_dict(), module.architecture), module)


def renamed(weights, **names):
    for new, old in names.items():
        weights = {key.replace(old, new): value for key, value in weights.items()}
    return weights


def test_widths_order_layers_whose_names_do_not(upload, assert_scores):
    module = Stack()
    weights = renamed(module.state_dict(), start="convs.0", end="convs.1", classify="head")
    assert_scores(upload(weights, module.architecture), module)


def test_an_order_that_cannot_be_known_must_be_given(upload, assert_scores):
    module = Varied({}, widths=(6, 6, 6))
    weights = renamed(module.state_dict(), start="convs.0", end="convs.1")
    with pytest.raises(InputError, match=r"architecture\.order"):
        upload(weights, module.architecture)
    assert_scores(
        upload(weights, module.architecture | {"order": ["start", "end", "head"]}), module
    )


def test_one_logit_stands_for_two_classes(upload, assert_scores):
    module = Stack(classes=1)
    file = upload(module.state_dict(), module.architecture)
    assert_scores(file, module, lambda z: torch.cat([1 - z.sigmoid(), z.sigmoid()], 1))


def test_independent_labels_get_a_sigmoid_each(upload, assert_scores):
    module = Stack()
    stated = upload(module.state_dict(), module.architecture | {"output": "sigmoid"})
    found = upload(module.state_dict(), probe=lambda *inputs: module(*inputs).sigmoid())
    assert_scores(stated, module, torch.sigmoid)
    assert_scores(found, module, torch.sigmoid)


def test_a_stack_that_ends_in_an_activation_is_an_encoder(upload):
    module = Varied({}, head=nn.Identity)
    assert upload(module.state_dict(), module.architecture).program.classes is None


@pytest.mark.parametrize("ending", [F.softmax, F.log_softmax])
def test_a_probe_may_hold_probabilities(ending, upload, assert_scores):
    module = Stack()
    file = upload(module.state_dict(), module.architecture, probe=lambda *a: ending(module(*a), 1))
    assert file.verified
    assert_scores(file, module)


def test_a_wrong_architecture_is_refused_with_the_one_that_fits(upload):
    module = Stack(pool="max")
    with pytest.raises(DetailedInputError, match="does not reproduce") as refusal:
        upload(module.state_dict(), module.architecture | {"pool": "mean"}, probe=module)
    assert [found["pool"] for found in refusal.value.details["architectures"]] == ["max"]


def test_a_model_that_is_no_stack_matches_nothing(upload):
    module = Stack()
    with pytest.raises(InputError, match=r"ugprompt\.export"):
        upload(module.state_dict(), probe=lambda x, *rest: module(F.normalize(x), *rest))


def test_a_probe_that_several_stacks_reproduce_is_refused(upload):
    module = Stack()
    module.head.bias[0] = 50
    with pytest.raises(DetailedInputError, match="stacks reproduce the probe"):
        upload(module.state_dict(), probe=lambda *inputs: module(*inputs).softmax(1))


def test_bare_weights_are_refused_with_all_that_they_show(upload, assert_scores):
    module = Stack("sage", "batch")
    with pytest.raises(DetailedInputError, match="conv or activation or pool") as refusal:
        upload(module.state_dict())

    details = refusal.value.details
    assert details["architecture"] == {"norm": "batch"} | dict.fromkeys(details["missing"])
    assert details["missing"]["conv"] == ["sage", "graphconv"]
    assert [layer["outputs"] for layer in details["layers"]] == [16, 12, 3]
    filled = details["architecture"] | {"conv": "sage", "activation": "relu", "pool": "mean"}
    assert_scores(upload(module.state_dict(), filled), module)


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ({"conv": "gat"}, "has the keys of gcn"),
        ({"norm": "batch"}, "the weights show none"),
        ({"output": "regression"}, "regression"),
        ({"conv": "hetero"}, "heterogeneous"),
    ],
)
def test_an_architecture_that_cannot_be_right_is_refused(said, reason, upload):
    with pytest.raises(ValueError, match=reason):
        upload(Stack().state_dict(), Stack().architecture | said)
