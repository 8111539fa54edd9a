"""Adapts the demo's model over HTTP, and prints what came of it."""

import json
from pathlib import Path

import numpy as np
from rich.console import Console

from app.demo.data import generate, prepare, read_tu_folder
from app.demo.service import temporary_service
from core.experiments.measures import measure
from ugprompt import Client
from ugprompt.display import Block, Table, print_blocks

CASES = {
    "": "Every feature is rescaled, as by another instrument",
    "sparser-": "The graphs are a little sparser, and the features are as in training",
}


def tell(data: Path | None, out: Path) -> None:
    console = Console()
    random = np.random.default_rng(0)
    graphs = read_tu_folder(data) if data else generate(random)
    origin = f"graphs of {data}" if data else "generated graphs (not real data)"
    with temporary_service() as service:
        print_blocks([f"Training a small GCN on half of {graphs.count:,} {origin}."], console)
        prepare(graphs, out, random)
        with console.status("Starting the service"):
            service.wait_until_ready()
        with Client(service.url) as client:
            config = json.loads((out / "config.json").read_text())
            model = client.add_checkpoint(out / "checkpoint.safetensors", **config)
            for number, (prefix, shift) in enumerate(CASES.items(), 1):
                console.print(f"\n[bold]Case {number}. {shift}.", highlight=False)
                print_blocks(_adapt(client, model.id, out, prefix), console)
    print_blocks([f"\nThe model and the graphs are in {out}/."], console)


def _adapt(client: Client, model: str, folder: Path, prefix: str) -> list[Block]:
    job = client.adapt(model, folder / f"{prefix}target.npz", reference=folder / "reference.npz")
    assert job.report is not None
    with np.load(folder / f"{prefix}test.npz") as file:
        test = dict(file)
    before, after = (
        measure(prediction.labels, test["y"])
        for prediction in (client.predict(test, model=model), client.predict(test, prompt=job))
    )
    rows = [
        [name, f"{before[key]:.1f}%", f"{after[key]:.1f}%"]
        for name, key in [("Accuracy", "accuracy"), ("Macro F1", "f1")]
    ]
    header = [f"On {len(test['y'])} held-out graphs", "Before", "After"]
    return [f"{job.report.verdict.capitalize()}: {job.report.reason}", Table(header, rows)]
