"""The objective's kernels beside its torch form, on more items than they take at a time."""

import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from core.engine.line import Pass
from core.methods import objective


@pytest.mark.parametrize("adversarial", [0, 0.5])
def test_kernels_give_the_losses_gradients_and_discriminator_of_torch(adversarial, monkeypatch):
    torch.manual_seed(0)
    ours = objective.Objective(70, 0.01, 0.7, adversarial, torch.device("cpu"))
    theirs, labels = copy.deepcopy(ours), torch.randint(-1, 3, (2, 401))
    strong = Pass(torch.randn(401, 70), 30 * torch.randn(401, 3), None)
    given = strong, torch.randn(401, 70), labels, np.array([0.4, 1.0])

    by_kernels = ours.forward(*given)
    monkeypatch.setattr(objective, "uses_kernels", lambda _: False)
    by_torch = theirs.forward(*given)

    losses = {name: loss.item() for name, loss in by_torch.losses.items()}
    assert by_kernels.losses == pytest.approx(losses, rel=1e-5)
    assert_close(by_kernels[1:], by_torch[1:], atol=1e-7, rtol=1e-3)
    assert_close(ours.optimizer.state_dict(), theirs.optimizer.state_dict(), atol=1e-8, rtol=1e-3)
