"""Times method `ugprompt` beside the same training written in plain, batched PyG.

    python -m benchmarks.training [--device cuda] [--epochs 50] [--match gat]

Both sides start from graphs in memory and take the same steps on the whole objective. The graphs
are generated. The last column is the share of our time that the step's matrix products alone would
take at this machine's best rate.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from benchmarks.models import MODELS, Classifier, generate
from core.engine import FrozenModel
from core.engine.products import Weight
from core.engine.stages import Project
from core.engine.tape import run_stages
from core.graphs.arrays import from_arrays
from core.methods.config import JobConfig
from core.methods.jobs import run_job
from core.methods.ugprompt import UGPromptSettings
from ugprompt.npz import pack
from ugprompt.program.export import record

# model, graphs, mean nodes a graph, features, width
CASES = [
    *((name, 480, 30, 16, 64) for name in MODELS if "of nodes" not in name),
    ("gcn, of nodes", 1, 20_000, 128, 64),
    ("gcn", 480, 30, 16, 32),
    ("gcn", 320, 12, 700, 256),
    ("gin", 160, 200, 9, 128),
]


def plain_pyg(model: Classifier, graphs: list[Data], epochs: int, device: torch.device) -> None:
    settings, width = UGPromptSettings(), model.head.in_features
    tokens = torch.empty(settings.tokens, graphs[0].num_features, device=device)
    nn.init.kaiming_uniform_(tokens).requires_grad_()
    judge = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)).to(device)
    optimizers = [
        torch.optim.Adam(p, settings.learning_rate) for p in ([tokens], judge.parameters())
    ]

    def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    for _ in range(epochs):
        for data in DataLoader(graphs, 32, shuffle=True):
            data = data.to(device)
            weak_x, x = (
                data.x * (torch.rand_like(data.x) >= rate)
                for rate in (settings.weak_mask, settings.strong_mask)
            )
            weak = model.embed(weak_x, data)
            z = model.embed(x + (x @ tokens.T).softmax(1) @ tokens, data)
            descend(
                optimizers[1], -F.logsigmoid(torch.cat([judge(weak), -judge(z.detach())])).mean()
            )
            (confidence, labels), logits = model.head(weak).softmax(1).max(1), model.head(z)
            errors = F.cross_entropy(logits, labels, reduction="none")
            shares = logits.softmax(1).mean(0)
            descend(
                optimizers[0],
                (errors * (confidence > settings.threshold)).mean()
                + settings.diversity_weight * (shares * shares.log()).sum()
                - settings.adversarial_weight * F.logsigmoid(judge(z)).mean(),
            )


def seconds(work: Callable[[], object], device: torch.device) -> float:
    start = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def best_multiplications_a_second(device: torch.device) -> float:
    """Of one core, or of the GPU, in float32."""
    size = 4096 if device.type == "cuda" else 256
    x = torch.randn(size, size, device=device)
    product = partial(run_stages, [Project(Weight(x))], x, None)
    return size**3 / min(seconds(product, device) for _ in range(30))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--match", default="")
    args = parser.parse_args()
    device, cores, ratios = args.device, torch.get_num_threads(), []
    torch.set_num_threads(1)
    rate = best_multiplications_a_second(device)
    print(f"Best matrix product: {2 * rate / 1e9:.0f} GFLOP/s")
    for conv, count, nodes, features, width in (case for case in CASES if args.match in case[0]):
        torch.manual_seed(0)
        graphs = generate(count, nodes, features)
        model = MODELS[conv](features, width)
        frozen = FrozenModel(record(model, generate(8, 30, features)), device)
        data, model = from_arrays(pack(graphs)), model.to(device)
        config = JobConfig(method="ugprompt", hyperparameters={"epochs": args.epochs})
        plain_pyg(model, graphs, 1, device)
        theirs = []
        for threads in sorted({1, cores}) if device.type == "cpu" else [1]:
            torch.set_num_threads(threads)
            theirs.append(seconds(partial(plain_pyg, model, graphs, args.epochs, device), device))
        job = partial(run_job, config, frozen, data)
        ours = statistics.median(seconds(job, device) for _ in range(3))
        weights = sum(p.numel() for p in model.convs.parameters() if p.dim() == 2)
        passes = 3  # the weak view, the strong view, and its gradient
        floor = passes * args.epochs * len(data.x) * weights / rate
        ratios.append(min(theirs) / ours)
        print(
            f"{conv:17}{count:4} graphs of {nodes:5} nodes, {features:3} -> {width:3}   "
            f"PyG {min(theirs):6.2f} s   ours {ours:5.2f} s {ratios[-1]:5.1f}x {floor / ours:5.0%}",
            flush=True,
        )
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")


if __name__ == "__main__":
    main()
