"""The `ugprompt-server` command. Each command imports what it needs, so that --help is quick."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.demo import demo
from core.experiments import cli as experiments
from ugprompt.errors import InputError

if TYPE_CHECKING:
    from core.store.settings import Settings
    from core.store.store import Store

cli = typer.Typer(
    help="Adapts frozen GNNs to shifted graphs. Settings come from UGPROMPT_* variables.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
keys = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)
cli.add_typer(keys, name="keys")

# A container sees every core of its host, and each process takes memory and Postgres connections.
USUAL_WORKERS = min(os.cpu_count() or 1, 4)
DataDir = Annotated[
    Path | None, typer.Option(help="The service's own folder.", show_default="ugprompt-data")
]


@cli.command()
def serve(
    host: Annotated[str, typer.Option(help="Beyond loopback, a key is needed.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    data_dir: DataDir = None,
    workers: Annotated[int, typer.Option(min=1, help="API processes.")] = USUAL_WORKERS,
) -> None:
    """Run the API, and with no UGPROMPT_BROKER_URL a worker too."""
    from app import server

    server.serve(_settings(data_dir), host, port, workers)


@cli.command()
def worker(data_dir: DataDir = None) -> None:
    """Run a Celery worker."""
    from worker.celery_worker import run_celery_worker

    run_celery_worker(_settings(data_dir))


@keys.command()
def create(
    project: Annotated[str, typer.Option(help="Made if it is new.")] = "default",
    name: Annotated[str | None, typer.Option(help="Who or what uses the key.")] = None,
    predict_only: Annotated[bool, typer.Option("--predict-only", help="Nothing else.")] = False,
    data_dir: DataDir = None,
) -> None:
    """Print a new key. From the first one on, every request needs a key."""
    from app.keys import create_key

    if not re.fullmatch(r"[\w.-]{1,64}", project):
        raise InputError("A project's name has 1 to 64 letters, digits, dots or dashes.")
    key, secret = create_key(_store(data_dir), project, name, predict_only)
    typer.echo(f"Made {key.id} for project {project}. It cannot be shown again.", err=True)
    typer.echo(secret)


@keys.command("list")
def show(data_dir: DataDir = None) -> None:
    """List the keys: id, project, access, creation and name."""
    from app.keys import list_keys

    for key in list_keys(_store(data_dir)):
        access = "revoked" if key.revoked_at else "predict" if key.predict_only else "full"
        created = f"{key.created_at:%Y-%m-%d}"
        typer.echo("\t".join([key.id, key.project_id, access, created, key.name or ""]))


@keys.command()
def revoke(key_id: str, data_dir: DataDir = None) -> None:
    """Revoke a key by its id. Every replica refuses it within 3 seconds."""
    from app.keys import revoke_key

    if not revoke_key(_store(data_dir), key_id):
        raise InputError("No working key has that id. `ugprompt-server keys list` shows the ids.")


cli.command()(demo)
cli.add_typer(experiments.app)


def _settings(data_dir: Path | None) -> "Settings":
    from pydantic import ValidationError

    from core.store.logs import configure_logging
    from core.store.settings import ENV_PREFIX, Settings

    try:
        settings = Settings(data_dir=data_dir) if data_dir else Settings()
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{ENV_PREFIX}{str(fault['loc'][0]).upper()}: {fault['msg']}") from None
    configure_logging(settings.log_level)
    return settings


def _store(data_dir: Path | None) -> "Store":
    from app.server import open_store

    settings = _settings(data_dir)
    # Otherwise a key would go to a new, empty database, and the real service would stay open.
    if not settings.database_url and not settings.data_dir.is_dir():
        raise InputError(f"No service has its data in {settings.data_dir}. Give its --data-dir.")
    return open_store(settings)


def main() -> None:
    try:
        cli()
    except InputError as error:
        sys.exit(f"Error: {error}")
