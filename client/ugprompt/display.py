"""Sentences and tables, drawn for a terminal or a notebook. Users' text stays text."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from html import escape

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


Block = str | Table


def to_terminal(blocks: Sequence[Block]) -> RenderableType:
    return Group(*(_text(b) if isinstance(b, str) else _terminal_table(b) for b in blocks))


def to_text(blocks: Sequence[Block]) -> str:
    console = Console(width=100, color_system=None, force_jupyter=False)
    with console.capture() as capture:
        console.print(to_terminal(blocks))
    return capture.get().rstrip()


def to_html(blocks: Sequence[Block]) -> str:
    return "".join(f"<p>{escape(b)}</p>" if isinstance(b, str) else _html_table(b) for b in blocks)


def _terminal_table(table: Table) -> RichTable:
    # An id that is cut short cannot be copied, so long cells fold.
    columns = (Column(_text(name), overflow="fold") for name in table.header)
    rendered = RichTable(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in table.rows:
        rendered.add_row(*map(_text, row))
    return rendered


def _html_table(table: Table) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        parts = (f'<{tag} style="text-align:left">{escape(_cell(c))}</{tag}>' for c in cells)
        return f"<tr>{''.join(parts)}</tr>"

    return f"<table>{row('th', table.header)}{''.join(row('td', r) for r in table.rows)}</table>"


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M}"
    return "" if value is None else str(value)


def _text(value: object) -> Text:
    """Not a plain string, which Rich would read as markup."""
    return Text(printable(_cell(value)))


def printable(value: object) -> str:
    """With a terminal's escape codes spelled out."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(value))
