"""The readout prompts of GraphPrompt (Liu and others, 2023) and GraphPrompt+ (Yu and others)."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from core.engine import Batch, FrozenModel, Output
from core.prompts.head import UNSEEN, Head, class_means


class Prototypes(Head):
    """Class c's logit is cos(p * s, p * s_c) / tau, with s_c the mean readout of its items.

    The paper multiplies each node by p before the sum. Multiplying the sum is the same, and
    lets training embed each item only once.
    """

    kind = "prototypes"
    with_neighbours = True
    margin = 1

    def __init__(self, unit: str, width: int, classes: int, temperature: float) -> None:
        super().__init__(unit, width, classes, temperature=temperature)
        self.temperature = temperature
        self.prompt = nn.Parameter(torch.ones(width))
        self.means: Tensor = nn.Buffer(torch.zeros(classes, width))
        self.seen: Tensor = nn.Buffer(torch.zeros(classes, dtype=torch.bool))

    def remember(self, embedding: Tensor, labels: Tensor) -> None:
        self.means, self.seen = class_means(embedding, labels, self.classes)

    def classify(self, embedding: Tensor, own_logits: Tensor | None) -> Tensor:
        return self._similarities(embedding * self.prompt, self.means * self.prompt)

    def _similarities(self, items: Tensor, prototypes: Tensor) -> Tensor:
        cosines = F.normalize(items) @ F.normalize(prototypes).t()
        return (cosines / self.temperature).where(self.seen, UNSEEN)


class LayerPrototypes(Prototypes):
    """One more prompt multiplies the input of each layer, in a pass of its own.

    s = w_0 (q * s_plain) + the sum over layers of w_l s_l, with q the prompt of the output.
    """

    kind = "layer_prototypes"

    def __init__(
        self, unit: str, width: int, classes: int, temperature: float, layer_widths: list[int]
    ) -> None:
        super().__init__(unit, width, classes, temperature)
        self._settings["layer_widths"] = layer_widths
        self.layer_prompts = nn.ParameterList(torch.ones(each) for each in layer_widths)
        self.weights = nn.Parameter(torch.ones(1 + len(layer_widths)) / (1 + len(layer_widths)))

    def embed(self, model: FrozenModel, batch: Batch) -> Output:
        marks, x = model.program.marks, model.features(batch)
        plain = self.read_out(model.run(batch, x), batch)
        readouts = [plain.embedding * self.prompt]
        for name, prompt in zip(marks.layer_inputs, self.layer_prompts, strict=True):
            if name == marks.prompt:  # sparse features stay sparse this way
                output = model.run(batch, x.scaled(prompt))
            else:
                output = model.run(batch, x, {name: partial(torch.mul, prompt)})
            readouts.append(self.read_out(output, batch).embedding)
        return plain._replace(embedding=torch.stack(readouts, 2) @ self.weights)

    def classify(self, embedding: Tensor, own_logits: Tensor | None) -> Tensor:
        return self._similarities(embedding, self.means)
