"""Times each method beside `ugprompt`, for the same number of passes through the model.

    python -m benchmarks.methods [--conv gat] [--epochs 20]

A pass is one forward or one backward run over all the graphs, which are generated and all
labelled. The heads make a single pass whatever their epochs, so their whole time is set against
`ugprompt`'s for the same epochs. Times are of one core.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import torch

from benchmarks.models import CONVS, Classifier, generate
from core.engine import FrozenModel
from core.experiments.measures import adapt
from core.graphs import from_arrays
from core.methods.config import JobConfig
from core.models import Architecture, from_state_dict
from ugprompt.npz import pack

PASSES_AN_EPOCH = {
    "ugprompt": 3,  # the weak view, the strong view, and its gradient
    **dict.fromkeys(["gpf", "gpf_plus", "all_in_one"], 2),
    "graphprompt_plus": 7,  # a plain pass, and both ways for each of three layers
    **dict.fromkeys(["graphprompt", "gppt", "head_tuning"], 0),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conv", choices=CONVS, default="gcn")
    parser.add_argument("--epochs", type=int, default=20)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    graphs = replace(from_arrays(pack(generate(480, 30, 16))), y=np.arange(480) % 4)
    stack = Architecture(conv=args.conv, norm="none", activation="relu", pool="mean")
    model = FrozenModel(from_state_dict(Classifier(args.conv, 16, 64).state_dict(), stack))

    def seconds(method: str) -> float:
        start = time.process_time()
        adapt(JobConfig(method=method, hyperparameters={"epochs": args.epochs}), model, graphs)
        return time.process_time() - start

    best = {method: min(seconds(method) for _ in range(3)) for method in PASSES_AN_EPOCH}
    for method, passes in PASSES_AN_EPOCH.items():
        ratio = best[method] / best["ugprompt"] * PASSES_AN_EPOCH["ugprompt"] / (passes or 3)
        print(
            f"{method:17} {passes} passes an epoch  {best[method]:5.2f} s  {ratio:4.2f} x ugprompt"
        )


if __name__ == "__main__":
    main()
