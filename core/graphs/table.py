"""Named columns as text or numbers, with errors that name the row."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.graphs.labels import independent_labels
from core.graphs.limits import GraphLimits
from core.graphs.options import ReadOptions
from core.graphs.values import NOT_FINITE, as_floats, first
from ugprompt.errors import InputError

LABEL_COLUMNS = ("y", "label", "class", "target")
_OTHER_MARK = {".": ",", ",": "."}
_SPELLINGS = {
    "^false$": "0",
    "^true$": "1",
    "^\N{MINUS SIGN}": "-",
    "[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]": "",  # between thousands
}


def column_key(name: str) -> str:
    """`Node ID`, `node_id` and `nodeId` are one name."""
    return re.sub(r"[\s_.-]", "", name).casefold()


@dataclass
class Table:
    name: str
    columns: dict[str, pa.Array]
    place: Callable[[int], str]  # where a row is, as the user would look for it
    options: ReadOptions
    limits: GraphLimits
    usual_mark: str | None = "."  # how to read 1.234 if nothing else tells; None asks the user

    def __post_init__(self) -> None:
        ignored = set(map(column_key, self.options.ignore))
        self.columns = {n: c for n, c in self.columns.items() if column_key(n) not in ignored}
        self._by_key = {column_key(name): name for name in reversed(self.columns)}

    def find(self, names: Iterable[str]) -> str | None:
        """The column with the first of these names that the table has."""
        found = (
            name if name in self.columns else self._by_key.get(column_key(name)) for name in names
        )
        return next((name for name in found if name is not None), None)

    def require(self, names: Sequence[str]) -> str:
        if (name := self.find(names)) is None:
            raise InputError(
                f"{self.name} needs a column named {' or '.join(names)}, but has "
                f"{list(self.columns)[:30]}."
            )
        return name

    def is_list(self, name: str) -> bool:
        return hasattr(self.columns[name], "value_lengths")

    def text(self, name: str) -> pa.Array:
        """An empty cell is ""."""
        try:
            return pc.utf8_trim_whitespace(self.columns[name].cast(pa.large_string())).fill_null("")
        except pa.ArrowException:
            raise InputError(f"{self.name}: {name} must hold one text or number a row.") from None

    def ids(self, name: str) -> pa.Array:
        ids = self.text(name)
        if (row := pc.index(ids, "").as_py()) >= 0:
            raise InputError(f"{self.place(row)}: {name} is empty.")
        return ids

    def label_columns(self, usual: Sequence[str] = LABEL_COLUMNS) -> list[str]:
        chosen = self.options.label_column
        if chosen is None:
            return [name] if (name := self.find(usual)) else []
        names = [chosen] if isinstance(chosen, str) else chosen
        return [self.require([name]) for name in names] if self.find(names) else []

    def labels(self, names: list[str]) -> np.ndarray:
        """Texts [rows] from one column, or independent labels [rows, C] from several."""
        if len(names) == 1 and self.is_list(names[0]):
            values = self._vectors(names[0])
            if values.shape[1] > 1:
                return values
            return np.array([f"{value:g}" for value in values[:, 0].tolist()], dtype=object)
        texts = [self.text(name).to_numpy(zero_copy_only=False) for name in names]
        if len(names) == 1:
            return texts[0]
        return np.stack([independent_labels(*pair) for pair in zip(texts, names, strict=True)], 1)

    def numbers(self, names: list[str]) -> np.ndarray:
        """[rows, width] float32, to which a column of lists gives several columns."""
        self.limits.check("features", len(names))
        texts = {
            name: self.text(name)
            for name in names
            if not self.is_list(name) and not _is_numeric(self.columns[name])
        }
        mark = self.options.decimal or self._decimal_mark(texts)
        blocks = []
        for name in names:
            if name in texts:
                values = self._parse(name, texts.pop(name), mark)[:, None]
            else:
                values = self._vectors(name)
            blocks.append(as_floats(values, f"{self.name}: {name}"))
            if not (finite := np.isfinite(blocks[-1])).all():
                raise InputError(f"{self.place(first(~finite)[0])}: {name} is empty, {NOT_FINITE}.")
        return np.concatenate(blocks, axis=1)

    def _vectors(self, name: str) -> np.ndarray:
        values = column = self.columns[name]
        width = 1
        if self.is_list(name):
            lengths = column.value_lengths().fill_null(0).to_numpy()
            width = int(lengths[0]) if len(lengths) else 1
            if not width:
                raise InputError(f"{self.place(0)}: {name} is empty.")
            if (uneven := lengths != width).any():
                row = int(uneven.argmax())
                raise InputError(
                    f"{self.place(row)}: {name} has {lengths[row]} values, the first {width}."
                )
            values = column.flatten()
        if not _is_numeric(values):
            raise InputError(f"{self.name}: {name} must hold flat lists of numbers.")
        numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return numbers.reshape(len(column), width)

    def _decimal_mark(self, texts: dict[str, pa.Array]) -> str:
        """The mark that some number proves, as 0,5 and 1.234,5 do and 1,234 does not."""
        if self.usual_mark and not any(_any(pc.match_substring(t, ",")) for t in texts.values()):
            return self.usual_mark
        doubt = None
        for name, text in texts.items():
            for mark in ".,":
                last = pc.match_substring_regex(text, rf"^[^a-zA-Z]*[{mark}]\d+([eE][-+]?\d+)?$")
                if _any(pc.and_not(last, pc.match_substring_regex(text, _grouped(mark) + "$"))):
                    return mark
                if _any(last):
                    row = pc.index(last, True).as_py()
                    doubt = doubt or f"{self.place(row)}: {name} is {text[row].as_py()!r}"
        if doubt:
            raise InputError(
                f"{doubt}, whose mark may set off decimals or thousands. Set the option decimal "
                'to "." or ",".'
            )
        return "."

    def _parse(self, name: str, text: pa.Array, mark: str) -> np.ndarray:
        plain, other = text, _OTHER_MARK[mark]
        if _any(pc.match_substring(text, other)):
            grouped = pc.match_substring_regex(text, rf"{_grouped(other)}([{mark}]\d*)?$")
            # Anywhere else the other mark is a fault, and "?" makes sure that it does not parse.
            fixed, spoiled = (pc.replace_substring(text, other, by) for by in ("", "?"))
            plain = pc.if_else(grouped, fixed, spoiled)
        if mark == ",":
            plain = pc.replace_substring(plain, ",", ".")
        if (numbers := _floats(plain)) is not None:
            return numbers
        plain = pc.utf8_lower(plain)
        for pattern, replacement in _SPELLINGS.items():
            plain = pc.replace_substring_regex(plain, pattern, replacement)
        if (numbers := _floats(plain)) is not None:
            return numbers
        row, end = 0, len(plain)
        while end - row > 1:  # Arrow does not say which row failed
            middle = (row + end) // 2
            row, end = (row, middle) if _floats(plain[row:middle]) is None else (middle, end)
        raise InputError(
            f"{self.place(row)}: {name} is {text[row].as_py()[:50]!r}, not a number. If it is no "
            "feature, name it in the option ignore."
        )


def _grouped(mark: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+"


def _floats(text: pa.Array) -> np.ndarray | None:
    try:
        return text.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def _any(mask: pa.Array) -> bool:
    return bool(pc.any(mask).as_py())


def _is_numeric(column: pa.Array) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null)
    return any(is_kind(column.type) for is_kind in kinds)
