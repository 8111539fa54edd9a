"""The demo's graphs, its source model, and the files that it leaves."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.torch import save_file

from core.experiments import datasets
from core.experiments.shifts import split
from core.experiments.source import Recipe, train_source
from core.graphs import Graphs, write_npz
from ugprompt.errors import InputError

RECIPE = Recipe(width=32, layers=2, epochs=30)
GRAPHS, FEATURES, CLASSES = 1200, 8, 3


def generate(random: np.random.Generator) -> Graphs:
    """Random graphs whose class shows faintly in each node's features."""
    centres = random.normal(size=(CLASSES, FEATURES)) * 0.3
    graphs = []
    for label in random.integers(CLASSES, size=GRAPHS):
        size = random.integers(10, 30)
        centre = centres[label] + random.normal(size=FEATURES) * 0.15
        x = (centre + random.normal(size=(size, FEATURES))).astype(np.float32)
        linked = np.triu(random.random((size, size)) < random.uniform(0.05, 0.4), 1)
        edge_index = np.stack(np.nonzero(linked | linked.T))
        graphs.append(Graphs(x, edge_index, np.array([0, size]), y=np.array([label])))
    return Graphs.concat(graphs)


def read_tu_folder(folder: Path) -> Graphs:
    found = sorted({path.name.removesuffix("_A.txt") for path in folder.rglob("*_A.txt")})
    if len(found) != 1:
        raise InputError(f"{folder} must hold one TUDataset (NAME_A.txt), but has {len(found)}.")
    graphs = datasets.load(found[0], folder)
    # Raw attributes differ in scale by orders of magnitude, which stalls a small model.
    spread = graphs.x.std(0)
    return replace(graphs, x=(graphs.x - graphs.x.mean(0)) / np.where(spread, spread, 1))


def prepare(graphs: Graphs, out: Path, random: np.random.Generator) -> None:
    """Trains on one half of the graphs, and writes the other twice: as it is, and rescaled."""
    source, rest = split(graphs, "density")
    out.mkdir(parents=True, exist_ok=True)
    save_file(train_source(source, RECIPE), out / "checkpoint.safetensors")
    architecture = RECIPE.architecture.model_dump(exclude_unset=True)
    (out / "config.json").write_text(json.dumps({"architecture": architecture}) + "\n")
    write_npz(source, out / "reference.npz")

    width = graphs.x.shape[1]
    gain, offset = 2 ** random.uniform(-1, 1, width), random.normal(size=width) * rest.x.std(0)
    rescaled = replace(rest, x=(rest.x * gain + offset).astype(np.float32))
    target, test = np.array_split(random.permutation(rest.count), 2)
    for prefix, shifted in [("", rescaled), ("sparser-", rest)]:
        write_npz(replace(shifted.take(target), y=None), out / f"{prefix}target.npz")
        write_npz(shifted.take(test), out / f"{prefix}test.npz")
