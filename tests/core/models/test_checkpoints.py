"""Checkpoints as people save them."""

import argparse
import sys
import types
import zipfile
from functools import partial

import numpy as np
import pytest
import torch
from torch_geometric import nn as gnn

from tests.support.builders import CONVS, Stack
from ugprompt.errors import InputError, LimitError

save_before_1_6 = partial(torch.save, _use_new_zipfile_serialization=False)


@pytest.fixture
def attribute_dict(monkeypatch):
    """Lightning's class of that name, where pickle will look for it."""
    path = "pytorch_lightning.utilities.parsing"
    kind = type("AttributeDict", (dict,), {"__module__": path})
    for name in ("pytorch_lightning", "pytorch_lightning.utilities", path):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    sys.modules[path].AttributeDict = kind
    return kind


@pytest.mark.parametrize("save", [torch.save, save_before_1_6])
@pytest.mark.parametrize("key", ["state_dict", "model_state_dict", "net"])
def test_weights_are_found_beside_other_state(key, save, attribute_dict, upload, assert_scores):
    module = Stack(norm="batch")
    saved = {
        key: module.state_dict(),
        "optimizer": torch.optim.Adam(module.parameters()).state_dict(),
        "hyper_parameters": attribute_dict(lr=0.1, depth=2),
        "args": argparse.Namespace(lr=0.1),
    }
    if save is torch.save:
        saved["best"] = np.float64(0.9)
    assert_scores(upload(saved, module.architecture, save=save), module)


@pytest.mark.parametrize("prefix", ["module.", "model.", "_orig_mod.", "model._orig_mod.module."])
def test_wrappers_prefixes_are_ignored(prefix, upload, assert_scores):
    module = Stack(norm="batch")
    weights = {
        prefix + key.replace("norms.0.", "norms.0.module."): value
        for key, value in module.state_dict().items()
    }
    assert_scores(upload(weights, module.architecture), module)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_other_precisions_are_accepted(dtype, upload, assert_scores):
    module = Stack(norm="batch")
    weights = Stack(norm="batch").to(dtype).state_dict()
    assert_scores(upload(weights, module.architecture, probe=module), module, atol=2e-3)


def test_a_checkpoint_from_a_gpu_loads_without_one(upload, assert_scores, monkeypatch):
    module = Stack()
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
    assert_scores(upload(module.state_dict(), module.architecture, save=torch.save), module)


OLD_NAMES = [
    ("gat", {"lin.": ["lin_l.", "lin_r."], "att_src": ["att_l"], "att_dst": ["att_r"]}),
    ("gat", {"lin.": ["lin_src.", "lin_dst."]}),
    ("sage", {"lin_l.": ["lin_rel."], "lin_r.": ["lin_root."]}),
    ("graphconv", {"lin_rel.": ["lin_l."], "lin_root.": ["lin_r."]}),
]


@pytest.mark.parametrize(("conv", "names"), OLD_NAMES)
def test_keys_of_an_older_pyg_are_mapped(conv, names, upload, assert_scores):
    module, weights = Stack(conv), {}
    for key, value in module.state_dict().items():
        now = next((name for name in names if name in key), None)
        weights |= {key.replace(now, old): value for old in names[now]} if now else {key: value}
    assert_scores(upload(weights, module.architecture), module)
    assert_scores(upload(weights, probe=module), module)


def test_a_square_gcn_of_pyg_1_is_transposed(upload, assert_scores):
    module = Stack()
    module.convs = torch.nn.ModuleList([gnn.GCNConv(6, 12), gnn.GCNConv(12, 12)])
    weights = {
        key.replace("lin.", ""): value.T if "lin." in key else value
        for key, value in module.state_dict().items()
    }
    assert_scores(upload(weights, module.architecture), module)


@pytest.mark.parametrize("conv", CONVS)
def test_no_key_may_be_missing(conv, upload):
    module = Stack(conv, "batch")
    for missing in module.state_dict():
        weights = {key: value for key, value in module.state_dict().items() if key != missing}
        with pytest.raises(InputError):
            upload(weights, module.architecture)


@pytest.mark.parametrize("key", ["temperature", "convs.0.gate", "head.scale", "loss.weight"])
def test_no_key_may_be_left_over(key, upload):
    module = Stack()
    with pytest.raises(InputError, match=key.removesuffix(".weight").removesuffix(".gate")):
        upload(module.state_dict() | {key: torch.ones(3)}, module.architecture | {"norm": None})


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "save",
    [
        torch.save,
        save_before_1_6,
        lambda module, path: torch.save({"model": module, "epoch": 3}, path),
        lambda module, path: torch.jit.save(torch.jit.script(module.head), path),
    ],
)
def test_a_pickled_or_scripted_module_is_refused_with_the_way_to_export_it(save, upload):
    with pytest.raises(InputError, match=r"import ugprompt.*ugprompt\.export\(model, "):
        upload(Stack(), save=save)


@pytest.mark.parametrize("save", [torch.save, save_before_1_6])
def test_nothing_in_a_pickle_runs(save, upload, tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return zipfile.ZipFile, (str(tmp_path / "ran"), "w")

    with pytest.raises(InputError):
        upload({"state_dict": MakesAFile()}, save=save)
    assert not (tmp_path / "ran").exists()


def test_a_heterogeneous_model_is_refused_by_name(upload):
    conv = gnn.HeteroConv({("user", "rates", "film"): gnn.SAGEConv(4, 4)})
    with pytest.raises(InputError, match="Heterogeneous"):
        upload(conv.state_dict())


def test_weights_that_diverged_are_refused(upload):
    module = Stack()
    module.head.weight[0, 0] = torch.nan
    with pytest.raises(InputError, match=r"head\.weight holds NaN"):
        upload(module.state_dict(), module.architecture)


def test_a_small_file_cannot_claim_enormous_weights(upload):
    with pytest.raises(LimitError):
        upload({"conv.lin.weight": torch.ones(1).half().expand(10**6, 10**6)}, save=torch.save)
