"""A group of commands for each kind of thing that the service stores."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ugprompt.cli.common import (
    ConfigFile,
    GraphFile,
    Json,
    Name,
    Probe,
    PromptId,
    Settings,
    connect,
    read_config,
    show,
)

commands = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID")]


def _group(kind: str, columns: list[str]) -> typer.Typer:
    group = typer.Typer()
    commands.add_typer(group, name=kind, help=f"List {kind}, or work on one.")

    @group.callback(invoke_without_command=True)
    def list_newest(
        context: typer.Context,
        limit: Annotated[int, typer.Option(min=1, help="How many of the newest to list.")] = 20,
        status: Annotated[str | None, typer.Option(hidden=kind != "jobs")] = None,
        as_json: Json = False,
    ) -> None:
        if context.invoked_subcommand is None:
            from ugprompt import views

            found = getattr(connect(), kind).list(limit, status=status)
            show(found, [views.listing(found, columns) if found else f"No {kind}."], as_json)

    @group.command("show")
    def show_one(key: Id, as_json: Json = False) -> None:
        """Show one."""
        _show_fields(getattr(connect(), kind).get(key), as_json)

    @group.command()
    def delete(key: Id) -> None:
        """Delete one, unless it is in use."""
        getattr(connect(), kind).delete(key)

    return group


jobs = _group("jobs", ["id", "kind", "method", "status", "prompt", "created_at"])
models = _group("models", ["id", "name", "task", "features", "classes", "verified"])
datasets = _group("datasets", ["id", "name", "graphs", "nodes", "edges", "features"])
profiles = _group("profiles", ["id", "name", "model", "created_at"])
prompts = _group("prompts", ["id", "method", "model", "created_at"])
deployments = _group("deployments", ["name", "prompt", "version", "updated_at"])


@jobs.command()
def wait(job: Id, as_json: Json = False) -> None:
    """Follow a job to its end, and print its report."""
    from ugprompt import views

    ended = connect().wait(job)
    show(ended, views.job_blocks(ended), as_json)


@jobs.command()
def cancel(job: Id, as_json: Json = False) -> None:
    """Stop a job that is queued or running."""
    _show_fields(connect().cancel(job), as_json)


@models.command("add")
def add_model(
    checkpoint: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    name: Name = None,
    probe: Probe = None,
    config: ConfigFile = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Store an exported model or a state dict, for many jobs."""
    options: Any = {"name": name, "probe": probe} | read_config(config, settings)
    _show_fields(connect().add_checkpoint(checkpoint, **options), as_json)


@profiles.command("add")
def add_profile(
    model: Annotated[str, typer.Argument(help="A model's id or name.")],
    reference: GraphFile,
    name: Name = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Store a summary of the labelled graphs that a model was trained on."""
    options: Any = {"name": name} | read_config(None, settings)
    _show_fields(connect().add_profile(model, reference, **options), as_json)


@prompts.command()
def download(prompt: PromptId, file: Annotated[Path, typer.Argument(dir_okay=False)]) -> None:
    """Save a prompt as a .safetensors file."""
    connect().download_prompt(prompt, file)


@deployments.command()
def history(name: str, as_json: Json = False) -> None:
    """List a deployment's promotions and rollbacks."""
    from ugprompt import views

    found = connect().history(name)
    show(found, [views.listing(found, ["version", "action", "prompt", "created_at"])], as_json)


@deployments.command()
def drift(name: str, as_json: Json = False) -> None:
    """Tell whether its traffic has drifted from the data that the prompt was fitted on."""
    from ugprompt import views

    found = connect().drift(name)
    show(found, views.drift_blocks(found), as_json)


def _show_fields(resource: Any, as_json: bool) -> None:
    from ugprompt import views

    show(resource, [views.fields(resource)], as_json)
