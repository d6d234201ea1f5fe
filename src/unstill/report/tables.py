"""Rows as a table, JSON, JSON lines or CSV. Each format escapes user-supplied text."""

import csv
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TextIO

lazy from rich.cells import cell_len

Row = Mapping[str, Any]

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def escape_control_characters(text: str) -> str:
    """Return `text` with backslash escapes, so that a file name cannot send control sequences to the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def to_json(document: Any, *, indent: int | None = None) -> str:
    """Return strict JSON. NaN becomes null, and paths and NumPy values become built-in types."""
    return json.dumps(_convert_to_builtins(document), indent=indent, allow_nan=False)


def write_csv(rows: Iterable[Row], columns: Sequence[str], file: TextIO) -> None:
    """Write a header and `rows`. Text that a spreadsheet would evaluate is prefixed with an apostrophe."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_format_csv_cell, columns))
    for row in rows:
        writer.writerow(_format_csv_cell(row.get(column)) for column in columns)


def print_rows(
    rows: Iterable[Row],
    columns: Sequence[str],
    format: str = "table",
    *,
    document: Any = None,
    styles: Mapping[str, Callable[[Any], str]] | None = None,
) -> None:
    """Print to stdout. JSON lines and CSV come out as the rows arrive.

    Parameters
    ----------
    rows, columns
        The table and CSV show these columns; JSON keeps each row whole.
    format : {"table", "json", "jsonl", "csv"}
    document : optional
        What "json" prints in place of the list of rows.
    styles : optional
        How the table shows a column's values, such as ``{"start": format_time}``.
    """
    if format == "json":
        print(to_json(list(rows) if document is None else document, indent=2))
    elif format == "jsonl":
        for row in rows:
            print(to_json(row), flush=True)
    elif format == "csv":
        write_csv(_flush_after_each(rows), columns, sys.stdout)
    else:
        _print_table(list(rows), columns, styles or {})


def _flush_after_each(rows: Iterable[Row]) -> Iterable[Row]:
    for row in rows:
        yield row
        sys.stdout.flush()


def _print_table(rows: list[Row], columns: Sequence[str], styles: Mapping[str, Callable[[Any], str]]) -> None:
    """Print aligned columns without truncation or wrapping, so that paths can be copied and searched."""
    lines: list[list[str]] = [[] for _ in range(len(rows) + 1)]
    for column in columns:
        values, style = [_convert_to_builtins(row.get(column)) for row in rows], styles.get(column, _format_table_cell)
        cells = [
            escape_control_characters(column),
            *("" if value is None else escape_control_characters(style(value)) for value in values),
        ]
        is_numeric = any(map(_is_number, values)) and all(value is None or _is_number(value) for value in values)
        width = max(map(cell_len, cells))
        for line, cell in zip(lines, cells, strict=True):
            padding = " " * (width - cell_len(cell))
            line.append(padding + cell if is_numeric else cell + padding)
    print("\n".join("  ".join(line).rstrip() for line in lines))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _format_table_cell(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_format_table_cell, value))
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def _format_csv_cell(value: Any) -> Any:
    value = _convert_to_builtins(value)
    if isinstance(value, list):
        value = " ".join(to_json(item).replace(" ", "") if isinstance(item, list) else str(item) for item in value)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _convert_to_builtins(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Mapping):
        return {key: _convert_to_builtins(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_builtins(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
