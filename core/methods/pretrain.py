"""GraphPrompt's pre-training: a GIN encoder learns to give linked nodes similar subgraphs."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn
from torch_geometric.nn import GINConv

from core.engine import Adam, Batch, Features, GraphItems, Items
from core.graphs import Graphs
from core.methods.loop import fit
from core.methods.task import Monitor, Pretraining, Settings
from core.methods.triplets import check_links, draw_triplets
from core.models import Architecture, from_state_dict
from core.prompts.head import neighbourhood_sums
from ugprompt.program.files import ModelFile
from ugprompt.program.schema import Program, Scaler, Step

STACK = Architecture(
    conv="gin", activation="relu", pool="none", norm_after_activation=True, output="embedding"
)


class PretrainSettings(Settings):
    epochs: int = Field(50, ge=1, le=10_000)
    batch_size: int = Field(128, ge=1, le=10**7, description="In graphs.")
    learning_rate: float = Field(0.001, gt=0, le=10)
    width: int = Field(32, ge=1, le=1024, description="Of each layer.")
    layers: int = Field(3, ge=1, le=8, description="Their outputs are concatenated.")
    temperature: float = Field(0.2, ge=0.001, le=100, description="Divides the cosines.")
    standardize: bool = Field(True, description="Scale the features; the model keeps the scaler.")


class Encoder(nn.Module):
    """(GINConv, ReLU, batch norm) in each layer; gives all layers' outputs side by side."""

    def __init__(self, graphs: Graphs, settings: PretrainSettings) -> None:
        super().__init__()
        widths = [graphs.x.shape[1]] + [settings.width] * settings.layers
        self.convs = nn.ModuleList(
            GINConv(nn.Sequential(nn.Linear(a, b), nn.ReLU(), nn.Linear(b, b)))
            for a, b in pairwise(widths)
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths[1:])
        self.scaler = _scaler(graphs) if settings.standardize else None
        mean, scale = torch.zeros(widths[0]), torch.ones(widths[0])
        if self.scaler:
            mean, scale = torch.tensor([self.scaler.mean, self.scaler.scale])
        self.gain = nn.Buffer(1 / scale, persistent=False)
        self.offset = nn.Buffer(-mean / scale, persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        x, outputs = batch.x.scaled(self.gain).shifted(self.offset), []
        for conv, norm in zip(self.convs, self.norms, strict=True):
            first, _, second = conv.get_submodule("nn").children()
            weight, bias = first.parameters()
            # What `conv` computes, with the engine's sparse products.
            hidden = neighbourhood_sums(x.project(weight.t()), batch) + bias
            outputs.append(norm(second(hidden.relu()).relu()))
            x = Features(outputs[-1])
        return torch.cat(outputs, 1)

    def frozen(self, graphs: Graphs) -> ModelFile:
        """As a stored model: of nodes if `graphs` is one graph, or else with a sum readout."""
        weights = {name: value.cpu().clone() for name, value in self.state_dict().items()}
        stack = from_state_dict(weights, STACK)
        marks = stack.program.marks
        layers = [{"ref": name} for name in (*marks.layer_inputs[1:], marks.nodes)]
        steps = [*stack.program.steps, Step(out="nodes", op="cat", args=[layers, 1])]
        pooled = "pooled" if graphs.count > 1 else None
        if pooled:
            inputs = [{"ref": name} for name in ("nodes", "batch", "graph_count")]
            steps.append(Step(out=pooled, op="global_add_pool", args=inputs))
        changes = {
            "task": "graph" if pooled else "node",
            "steps": steps,
            "marks": marks.model_copy(update={"nodes": "nodes", "pooled": pooled}),
            "architecture": None,  # it is no longer a plain stack
            "scaler": self.scaler,
            "feature_names": graphs.feature_names,
        }
        program = Program.model_validate(dict(stack.program) | changes)
        return ModelFile(program, stack.weights, verified=True)


def _scaler(graphs: Graphs) -> Scaler:
    x = graphs.x.astype(np.float64)
    mean = x.mean(axis=0)
    deviation = np.sqrt(np.maximum((x * x).mean(axis=0) - mean**2, 0))
    constant = deviation <= 1e-6 * np.abs(mean) + 1e-12
    return Scaler(mean=mean.tolist(), scale=np.where(constant, 1, deviation).tolist())


def link_loss(nodes: Tensor, batch: Batch, triplets: Tensor, temperature: float) -> Tensor:
    """-ln(e^(sim(s_v, s_a) / tau) / (e^(sim(s_v, s_a) / tau) + e^(sim(s_v, s_b) / tau)))."""
    readouts = F.normalize(neighbourhood_sums(nodes, batch))
    node, neighbour, other = F.embedding(triplets, readouts)
    return F.softplus((node * (other - neighbour)).sum(1) / temperature).mean()


@dataclass
class _Job:
    items: Items
    seed: int
    monitor: Monitor
    curves: dict[str, list[float]] = field(default_factory=dict)
    steps: int = 0


def train(
    graphs: Graphs, settings: PretrainSettings, device: torch.device, monitor: Monitor
) -> ModelFile:
    encoder = Encoder(graphs, settings).to(device)
    optimizer = Adam(encoder.parameters(), settings.learning_rate)

    def step(batch: Batch, positions: Tensor) -> dict[str, Tensor]:
        triplets = draw_triplets(batch, batch.links.size)
        if not triplets.numel():
            return {"total": torch.zeros((), device=device)}
        loss = link_loss(encoder(batch), batch, triplets, settings.temperature)
        optimizer.minimize(loss)
        return {"total": loss}

    job = _Job(GraphItems(graphs, device), torch.initial_seed(), monitor)
    fit(job, step, nn.ModuleList([encoder, optimizer]), settings.epochs, settings.batch_size)
    return encoder.frozen(graphs)


PRETRAIN = Pretraining(
    "GraphPrompt's pre-training: makes a GIN encoder from unlabeled graphs, by link prediction.",
    PretrainSettings,
    train,
    check=check_links,
)
