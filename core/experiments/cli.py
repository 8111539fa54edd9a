"""The commands `split`, `train-source` and `reproduce`. They import torch only when run."""

import json
import os
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from ugprompt.errors import InputError

app = typer.Typer()

GraphFile = Annotated[Path, Argument(exists=True, dir_okay=False, help="In any format of ours.")]
Folder = Annotated[Path, Option(file_okay=False, help="The folder to write to.")]
Device = Annotated[str, Option(help="cpu or cuda.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1)]


@app.command()
def split(
    graphs: GraphFile,
    by: Annotated[Literal["homophily", "density", "pagerank", "clustering"], Option()],
    out: Folder = Path("shift"),
    seed: Seed = 0,
) -> None:
    """Split a data set into source.npz and target.npz, which differ in a structural property."""
    from core.experiments import shifts
    from core.graphs import read_graphs, write_npz

    halves = shifts.split(read_graphs(graphs, graphs.name), by, seed)
    out.mkdir(parents=True, exist_ok=True)
    for name, half in zip(("source.npz", "target.npz"), halves, strict=True):
        write_npz(half, out / name)
        typer.echo(f"{out / name}: {half.count:,} graphs, {half.x.shape[0]:,} nodes")


@app.command()
def train_source(
    graphs: GraphFile,
    out: Folder = Path("shift"),
    conv: Literal["gcn", "gat"] = "gcn",
    width: Annotated[int, Option(min=1)] = 64,
    layers: Annotated[int, Option(min=1)] = 3,
    epochs: Annotated[int, Option(min=1)] = 100,
    learning_rate: Annotated[float, Option(min=0)] = 0.01,
    hops: Annotated[int, Option(min=1, help="The subgraphs' radius, for nodes or pairs.")] = 2,
    seed: Seed = 0,
    device: Device = "cpu",
) -> None:
    """Train a classifier on labelled graphs, as checkpoint.safetensors and config.json."""
    from safetensors.torch import save_file

    from core.experiments import source
    from core.graphs import read_graphs

    data = read_graphs(graphs, graphs.name)
    recipe = source.Recipe(conv, width, layers, epochs, learning_rate, hops)
    weights = source.train_source(data, recipe, seed, device)
    architecture = recipe.architecture.model_dump(exclude_unset=True)
    config = {"architecture": architecture, "hops": hops if source.needs_hops(data) else None}
    out.mkdir(parents=True, exist_ok=True)
    save_file(weights, out / "checkpoint.safetensors")
    (out / "config.json").write_text(json.dumps(config))
    typer.echo(f"Wrote checkpoint.safetensors and config.json to {out}")


@app.command()
def reproduce(
    tables: Annotated[
        list[str], Argument(help="UGPrompt's 1 to 4 and 6 to 14; few-shot-graphs, few-shot-nodes.")
    ],
    data: Annotated[Path, Option(help="Data sets that are not here are downloaded to it.")] = Path(
        "datasets"
    ),
    out: Folder = Path("reproduction"),
    dataset: Annotated[
        list[str] | None, Option(help="Run only these. Default: all but Flickr.")
    ] = None,
    seeds: Annotated[
        int | None, Option(min=1, help="Or few-shot tasks. Default: the table's.")
    ] = None,
    tries: Annotated[int, Option(min=0, max=20, help="Other settings for `ugprompt, tuned`.")] = 20,
    labels: Annotated[list[int] | None, Option(min=1, max=100, help="Label shares, in %.")] = None,
    shots: Annotated[list[int] | None, Option(min=1, help="Labels a class, to plot over.")] = None,
    workers: Annotated[int, Option(min=1, help="Processes.")] = os.cpu_count() or 1,
    device: Device = "cpu",
    run: Annotated[bool, Option(help="With --no-run, only report the results so far.")] = True,
) -> None:
    """Rebuild tables of the two papers, each as Markdown and as a plot. A rerun resumes."""
    from core.experiments import datasets, graphprompt_tables, runs, ugprompt_tables
    from core.experiments.tables import Options

    options = Options(seeds, tries, labels, shots and sorted(shots))
    known = ugprompt_tables.tables(options) | graphprompt_tables.tables(options)
    if unknown := set(tables) - set(known):
        raise InputError(f"There is no table {unknown.pop()}. Choose from {', '.join(known)}.")
    trials = [trial for name in tables for trial in known[name].trials()]
    names = {trial.dataset for trial in trials}
    if unknown := set(dataset or []) - names:
        raise InputError(f"These tables use {', '.join(sorted(names))}, and not {unknown.pop()}.")
    names = set(dataset or names - {"Flickr"}) if run else set()
    for name in names:  # here, so that the workers do not all download it
        datasets.load(name, data)
    chosen = [trial for trial in trials if trial.dataset in names]
    failures = runs.run_trials(chosen, runs.Workspace(data, out, device), workers)
    results = runs.read_results(out)
    for name in tables:
        text = known[name].markdown(results)
        (out / f"table-{name}.md").write_text(text, encoding="utf-8")
        known[name].plot(results, out / f"table-{name}.svg")
        typer.echo(text)
    if failures:
        typer.echo(f"{failures} trials failed. The same command tries them again.", err=True)
        raise typer.Exit(1)
