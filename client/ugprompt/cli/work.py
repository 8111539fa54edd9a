"""The commands that lead from a trained model to deployed scores."""

import csv
import inspect
import pkgutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ugprompt.cli.common import (
    ConfigFile,
    GraphFile,
    Json,
    Probe,
    PromptId,
    Settings,
    connect,
    prompt_of,
    read_config,
    show,
)
from ugprompt.errors import InputError

commands = typer.Typer()

DeploymentName = Annotated[str, typer.Argument(help="A deployment, such as tox-screen.")]


@commands.command()
def export(
    module: Annotated[str, typer.Argument(help="The trained module, such as my_project:model.")],
    examples: Annotated[str, typer.Argument(help="A few graphs, such as my_project:graphs.")],
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The .safetensors file to write.")],
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Record a PyG module of your own into a file that `adapt` takes."""
    from ugprompt.program.export import record

    options = read_config(config, settings)
    if unknown := options.keys() - inspect.signature(record).parameters:
        raise typer.BadParameter(f"There is no setting {unknown.pop()}.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(module), pkgutil.resolve_name(examples)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import {module} and {examples}: {error}") from None
    record(*found, **options).save(file)


@commands.command()
def adapt(
    model: Annotated[str, typer.Argument(help="A checkpoint file, or a model's id or name.")],
    graphs: GraphFile,
    reference: Annotated[
        Path | None,
        typer.Option(exists=True, help="Labelled graphs that the model was trained on."),
    ] = None,
    profile: Annotated[str | None, typer.Option(help="A stored profile of those graphs.")] = None,
    method: Annotated[str | None, typer.Option(help="See `methods`.", show_default="auto")] = None,
    probe: Probe = None,
    config: ConfigFile = None,
    settings: Settings = None,
    wait: Annotated[bool, typer.Option(help="Follow the job, then print its report.")] = True,
    as_json: Json = False,
) -> None:
    """Train a prompt for a model on unlabeled graphs."""
    from ugprompt import views

    options: Any = {"reference": reference, "profile": profile, "probe": probe}
    options |= read_config(config, settings) | ({"method": method} if method else {})
    client = connect()
    job = client.submit(model, graphs, **options)
    if wait:
        typer.echo(f"Job {job.id} goes on even if you stop waiting.", err=True)
        job = client.wait(job)
    show(job, views.job_blocks(job), as_json)


@commands.command()
def predict(
    graphs: GraphFile,
    deployment: Annotated[str | None, typer.Option(help="Score with this deployment,")] = None,
    prompt: Annotated[
        str | None, typer.Option(callback=prompt_of, help="or with this prompt,")
    ] = None,
    model: Annotated[str | None, typer.Option(help="or with this bare model.")] = None,
    output: Annotated[
        Path | None, typer.Option(help="Score any amount, into this .csv or .parquet file.")
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Score graphs."""
    from ugprompt import views

    options: dict[str, Any] = {"deployment": deployment, "prompt": prompt, "model": model}
    if sum(value is not None for value in options.values()) != 1:
        raise typer.BadParameter("Give one of --deployment, --prompt and --model.")
    options |= read_config(config, settings)
    if output:
        connect().score(graphs, output, **options)
        show({"file": output}, [f"Wrote {output}"], as_json)
    else:
        prediction = connect().predict(graphs, **options)
        show(prediction, views.prediction_blocks(prediction), as_json)


@commands.command()
def report(prompt: PromptId, as_json: Json = False) -> None:
    """Tell what a prompt changes, and why."""
    from ugprompt import views

    found = connect().report(prompt)
    show(found, views.report_blocks(found), as_json)


@commands.command()
def audit(
    prompt: PromptId,
    size: Annotated[int, typer.Option(min=1, help="How many predictions to draw.")] = 30,
    seed: int = 0,
    labels: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A CSV file with the columns id and label."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Draw changed predictions to label; with --labels, estimate the gain in accuracy."""
    from ugprompt import views

    if labels:
        gain = connect().estimate_gain(prompt, _read_labels(labels))
        show(gain, views.gain_blocks(gain), as_json)
    else:
        sample = connect().audit(prompt, size=size, seed=seed)
        show(sample, views.audit_blocks(sample), as_json)


@commands.command()
def promote(deployment: DeploymentName, prompt: PromptId, as_json: Json = False) -> None:
    """Point a deployment at a prompt."""
    promoted = connect().promote(deployment, prompt)
    show(promoted, [f"{promoted.name} serves {promoted.prompt}."], as_json)


@commands.command()
def rollback(deployment: DeploymentName, as_json: Json = False) -> None:
    """Point a deployment back at the prompt that it served before."""
    restored = connect().rollback(deployment)
    show(restored, [f"{restored.name} serves {restored.prompt} again."], as_json)


@commands.command()
def methods(as_json: Json = False) -> None:
    """List the methods. With --json, their settings too."""
    from ugprompt import views

    found = connect().methods()
    show(found, [views.listing(found, ["name", "labels", "summary"])], as_json)


def _read_labels(file: Path) -> dict[int, str]:
    try:
        rows = csv.DictReader(file.read_text("utf-8-sig").splitlines(), restval="")
        return {int(row["id"]): row["label"].strip() for row in rows}
    except (KeyError, ValueError, csv.Error):
        raise InputError(
            f"{file} must be comma-separated UTF-8, with the columns id (a number) and label."
        ) from None
