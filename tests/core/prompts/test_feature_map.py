import numpy as np
import torch

from core.prompts import load_adapter, save_adapter
from ugprompt.prompts import FeatureMap, Features


def test_a_saved_map_is_a_line_plus_an_interpolated_correction(tmp_path):
    knots, corrections = [-1.0, -1.0, 0.0, 0.5, 0.5, 2.0], [3.0, 3.0, -1.0, 0.0, 0.0, 1.0]
    prompt = FeatureMap(3, curves=1, knots=6)
    state = {"gain": [2.0, 1, 0.5], "offset": [0.0, 1, -1], "columns": [2]}
    state |= {"knots": [knots], "corrections": [corrections]}
    prompt.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
    save_adapter(prompt, tmp_path / "prompt")
    x = torch.linspace(-3, 3, 25)[:, None].repeat(1, 3)
    expected = x.numpy() * state["gain"] + state["offset"]
    expected[:, 2] += np.interp(x[:, 2], knots, corrections)
    mapped = load_adapter(tmp_path / "prompt").prompt(Features(x)).dense()
    np.testing.assert_allclose(mapped, expected, atol=1e-6)
