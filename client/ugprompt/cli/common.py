"""What the commands share: their options, the client, and printing."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ugprompt.errors import InputError

if TYPE_CHECKING:
    from ugprompt import Client
    from ugprompt.display import Block

UNWRAPPED_WIDTH = 10_000

Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]
Name = Annotated[str | None, typer.Option(help="A name to know it by.")]
GraphFile = Annotated[
    Path,
    typer.Argument(exists=True, help="A graph file, or a folder of tables or TUDataset files."),
]
Probe = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="Graphs with the checkpoint's own logits."),
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", exists=True, dir_okay=False, help="Settings, as JSON.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="One setting, such as read.add_reverse_edges=true."
    ),
]


def connect() -> "Client":
    from ugprompt import Client

    return Client()


def prompt_of(key: str | None) -> str | None:
    from ugprompt.references import prompt_id

    return prompt_id(connect().jobs.get(key)) if key and key.startswith("job_") else key


PromptId = Annotated[
    str, typer.Argument(callback=prompt_of, help="The id of a prompt, or of its job.")
]


def read_config(file: Path | None, settings: list[str] | None) -> dict[str, Any]:
    """The file's settings, overridden by dotted keys whose values are JSON or plain text."""
    try:
        config = json.loads(file.read_bytes()) if file else {}
    except ValueError as error:
        raise InputError(f"{file} is not JSON: {error}") from None
    if not isinstance(config, dict):
        raise InputError(f"{file} must hold a JSON object.")
    for setting in settings or []:
        path, equals, value = setting.partition("=")
        *parents, key = path.split(".")
        section = config
        for parent in parents:
            section = section.setdefault(parent, {}) if isinstance(section, dict) else None
        if not equals or not isinstance(section, dict):
            raise typer.BadParameter(f"{setting} does not set a key.", param_hint="--set")
        section[key] = value
        with suppress(ValueError):
            section[key] = json.loads(value)
    return config


def show(result: object, blocks: Sequence["Block"], as_json: bool) -> None:
    from pydantic_core import to_json
    from rich.console import Console

    from ugprompt.display import print_blocks

    if as_json:
        typer.echo(to_json(result, fallback=lambda array: array.tolist()))
        return
    # In a pipe each row stays on one line, for grep.
    console = Console() if Console().is_terminal else Console(width=UNWRAPPED_WIDTH)
    print_blocks(blocks, console)
