"""`ugprompt-server demo`: the whole product on one machine, with nothing to download."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    data: Annotated[
        Path | None,
        typer.Option(
            exists=True, file_okay=False, help="A TUDataset folder, in place of generated graphs."
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(file_okay=False, help="Where the model and the graphs are left.")
    ] = Path("demo"),
) -> None:
    """Train a small model, shift its data, and adapt it on a temporary service."""
    from app.demo.story import tell

    tell(data, out)
