"""Sentences and tables, drawn for a terminal or a notebook. Users' text stays text."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from html import escape

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


Block = str | Table


def print_blocks(blocks: Sequence[Block], console: Console) -> None:
    for before, block in zip([None, *blocks], blocks, strict=False):
        if before is not None and Table in (type(before), type(block)):
            console.line()
        console.print(_text(block) if isinstance(block, str) else _rich_table(block), crop=False)


def to_text(blocks: Sequence[Block]) -> str:
    text = io.StringIO()
    print_blocks(blocks, Console(file=text, width=100, force_terminal=False, force_jupyter=False))
    return text.getvalue().rstrip()


def to_html(blocks: Sequence[Block]) -> str:
    return "".join(f"<p>{escape(b)}</p>" if isinstance(b, str) else _html_table(b) for b in blocks)


def _rich_table(table: Table) -> RichTable:
    header, *rows = ([_text(cell) for cell in row] for row in (table.header, *table.rows))
    rendered = RichTable(box=None, pad_edge=False)
    for cells in zip(header, *rows, strict=True):
        # No word is cut, however narrow the terminal: an id must be fit to copy.
        words = (word for cell in cells for word in cell.plain.split())
        rendered.add_column(cells[0], min_width=max(map(cell_len, words), default=0))
    for row in rows:
        rendered.add_row(*row)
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
