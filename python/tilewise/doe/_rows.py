"""Tables on their way to and from the library, and its messages in Python's terms."""

from __future__ import annotations

import contextlib
import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tilewise._core import InputError

_REWORDINGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"add --goal '(.*?):max' or --goal '.*?:min'": r"give goals={'\1': 'max'} or 'min'",
    r"--response NAME": "response=",
    r"--factor(?: NAME)?": "factors=",
    r"--partial": "partial=True",
    r"--goal": "goals",
    r"--steepest": "steepest()",
    r"--model ('.*?')": r"model=\1",
    r"--type (\w+)|--model (main|default|linear|quadratic|interactions)\b": (
        lambda found: f"type='{found[1]}'" if found[1] else f"model='{found[2]}'"
    ),
    r"--plot-sigma": "plot_sigma",
    r"--(model|type|runs|distance|strategy|sigma|delta|alpha|power)\b": r"\1",
    r"'tilewise doe augment( type=)?('\w+')?'": lambda found: f"Design.augment({found[2] or ''})",
    r"\bdata: line (\d+)": lambda found: f"data: row {int(found[1]) - 2}",
}


class Rows(list[dict[str, Any]]):
    """A table, as a dictionary for each row. A figure that the data cannot give is None."""

    def __init__(self, rows: Iterable[dict[str, Any]] = (), notes: Iterable[str] = ()) -> None:
        super().__init__(rows)
        self.notes = [reworded(note) for note in notes]

    def to_frame(self) -> Any:
        """The same as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(self)


def noted_rows(table: tuple[str, list[str]]) -> Rows:
    return Rows(json.loads(table[0]), table[1])


def reworded(text: str) -> str:
    for pattern, replacement in _REWORDINGS.items():
        text = re.sub(pattern, replacement, text)
    return text


@contextlib.contextmanager
def in_python_terms() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(reworded(str(error))) from None


def as_list(names: str | Iterable[str] | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def spelling(value: Any) -> str:
    """Every digit of a number, whichever library it is from. Empty for a missing value."""
    text = str(value.item() if getattr(value, "ndim", None) == 0 else value)
    return "" if value is None or text in ("nan", "<NA>", "NaT") else text


def columns_of(data: Any) -> dict[str, list[Any]]:
    """Of a DataFrame, a mapping of columns, or a mapping for each row."""
    if hasattr(data, "columns") or isinstance(data, Mapping):
        names = list(data.keys() if isinstance(data, Mapping) else data.columns)
        columns = {str(name): list(data[name]) for name in names}
        if len(columns) < len(names):
            raise InputError("data: two columns have the same name")
    else:
        rows = list(data) if isinstance(data, Iterable) else [data]
        if not all(isinstance(row, Mapping) for row in rows):
            message = "data must be a DataFrame, a dict of columns or a list of dicts, not "
            raise TypeError(message + type(data).__name__)
        names = list(dict.fromkeys(name for row in rows for name in row))
        columns = {str(name): [row.get(name) for row in rows] for name in names}
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"data: the columns differ in length: {lengths}")
    if not any(lengths.values()):
        raise InputError("data has no rows")
    return columns


def csv_text(data: Any) -> str:
    columns = columns_of(data)
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(columns)
    writer.writerows(zip(*(map(spelling, column) for column in columns.values()), strict=True))
    return text.getvalue()
