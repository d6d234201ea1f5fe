"""CSV files as people type them or save them from a spreadsheet: any common delimiter, title rows, decimal commas.

`csv` does the parsing. The header row and the delimiter are those that contain the required column names, which is
exact where `csv.Sniffer` would guess.
"""

import csv
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from unstill.core.atomic_files import PathLike
from unstill.core.errors import InputError, UsageError
from unstill.core.output_guard import register_inputs
from unstill.core.timecode import parse_time

type ColumnAliases = Mapping[str, Sequence[str]]

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 50
_SUMMARY_ROW_LABELS = {"total", "totals", "grand total", "subtotal"}
_GROUPED_NUMBER_BY_DECIMAL_MARK = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{group}' \u00a0\u202f]\d{{3}})+([{mark}]\d*)?", re.ASCII)
    for mark, group in ((".", ","), (",", "."))
}
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_PUNCTUATED_NUMBER = re.compile(r"[+-]?[\d.,' \u00a0\u202f]*[.,]\d+(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_UNIT_OR_PUNCTUATION = re.compile(r"[(\[](s|secs?|seconds|px|pixels)[)\]]|[\W_]")


@dataclass(frozen=True)
class CsvTable:
    """The selected columns of a CSV file, as text. Conversion errors name the line of the invalid value."""

    path: Path
    delimiter: str
    cells: dict[str, list[str]]
    line_numbers: list[int]

    def __len__(self) -> int:
        return len(self.line_numbers)

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def get_texts(self, column: str) -> list[str]:
        """Return the cells without surrounding whitespace, and without an apostrophe that escapes a formula."""
        return [re.sub(r"^'(?=\s*[=+\-@])", "", cell.strip()) for cell in self.cells[column]]

    def parse_numbers(self, column: str, *, empty: float | None = None) -> np.ndarray:
        """Return finite float64 values. An empty cell has the value `empty`, or is an error if that is None."""
        cells = self.cells[column]
        if self.delimiter == "," or not any(_AMBIGUOUS_NUMBER.fullmatch(cell.strip()) for cell in cells if "." in cell):
            with suppress(ValueError):
                if np.isfinite(values := np.array(cells, np.float64)).all():
                    return values
        decimal_mark, texts = self._find_decimal_mark(), self.get_texts(column)
        return np.array([self._parse_number(column, row, text, decimal_mark, empty) for row, text in enumerate(texts)])

    def parse_times(self, column: str, *, empty: float | None = None) -> np.ndarray:
        """Return seconds, from any format that `parse_time` accepts."""
        decimal_mark, seconds = self._find_decimal_mark(), []
        for row, text in enumerate(self.get_texts(column)):
            try:
                is_number = not text or _PUNCTUATED_NUMBER.fullmatch(text)
                value = self._parse_number(column, row, text, decimal_mark, empty) if is_number else text
                seconds.append(parse_time(value) if text else float(value))
            except UsageError as error:
                raise self.create_error(row, f"in column {column}, {error}") from None
        return np.array(seconds, np.float64)

    def create_error(self, row: int, message: str) -> InputError:
        """Return an error that names the file and the line number of `row`."""
        return InputError(f"{self.path}, line {self.line_numbers[row]}: {message}")

    def _find_decimal_mark(self) -> str | None:
        """Return the decimal mark of the first unambiguous number in the table."""
        for cell in itertools.chain.from_iterable(zip(*self.cells.values(), strict=True)):
            if _PUNCTUATED_NUMBER.fullmatch(text := cell.strip()) and not _AMBIGUOUS_NUMBER.fullmatch(text):
                last_mark = max(".,", key=text.rfind)
                return last_mark if text.count(last_mark) == 1 else ".,".replace(last_mark, "")
        return None

    def _parse_number(self, column: str, row: int, text: str, decimal_mark: str | None, empty: float | None) -> float:
        if not text and empty is not None:
            return empty
        if decimal_mark is None and "," in text:
            raise self.create_error(row, f"the comma in {text!r} could mark decimals or thousands. Remove it.")
        normalized = text.replace("\u2212", "-")
        if grouped := _GROUPED_NUMBER_BY_DECIMAL_MARK[decimal_mark or "."].fullmatch(normalized):
            normalized = normalized.replace(grouped[1][0], "")
        with suppress(ValueError):
            if math.isfinite(value := float(normalized.replace(",", "."))):
                return value
        raise self.create_error(row, f"column {column} should hold a number, not {text!r:.60}.")


class _Header(NamedTuple):
    line_number: int
    delimiter: str
    names: list[str]


def read_csv_table(path: PathLike, required: ColumnAliases, optional: ColumnAliases | None = None) -> CsvTable:
    """Read the named columns of a UTF-8 file. The header is the first row that names all `required` columns.

    Parameters
    ----------
    required, optional : mapping
        Each column's name and its aliases, such as ``{"start": ["from", "begin"], "end": []}``. Letter case, spaces,
        punctuation and a unit in brackets are ignored.
    """
    with _open_csv(path := Path(path)) as file:
        header = _read_header(path, file, required)
        indices = _find_column_indices(path, header.names, {**required, **(optional or {})})
        table = CsvTable(path, header.delimiter, {name: [] for name in indices}, [])
        for line_number, row in _read_rows(path, file, header):
            table.line_numbers.append(line_number)
            for name, index in indices.items():
                table.cells[name].append(row[index])
    return table


def has_columns(path: PathLike, required: ColumnAliases) -> bool:
    """Return True if `path` is a readable CSV file with a header that names all `required` columns."""
    with suppress(InputError), _open_csv(path := Path(path)) as file:
        return bool(_read_header(path, file, required))
    return False


@contextmanager
def _open_csv(path: Path) -> Iterator[TextIO]:
    register_inputs(path)
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from None
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.") from None


def _normalize_names(*names: str) -> list[str]:
    return [_UNIT_OR_PUNCTUATION.sub("", name.casefold()) for name in names]


def _read_header(path: Path, file: TextIO, required: ColumnAliases) -> _Header:
    """Consume the lines of `file` up to and including the header."""
    fewest_missing, is_blank = list(required), True
    for line_number, line in enumerate(itertools.islice(file, _MAX_TITLE_ROWS), start=1):
        is_blank = is_blank and not line.strip()
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            keys = set(_normalize_names(*names))
            missing = [name for name, aliases in required.items() if keys.isdisjoint(_normalize_names(name, *aliases))]
            if not missing:
                return _Header(line_number, delimiter, names)
            fewest_missing = min(fewest_missing, missing, key=len)
    problem = "is empty" if is_blank else f"has no column named {' or '.join(fewest_missing)}"
    raise InputError(f"{path} {problem}. Its header needs {', '.join(required)}.")


def _find_column_indices(path: Path, header: list[str], columns: ColumnAliases) -> dict[str, int]:
    keys, indices = _normalize_names(*header), {}
    for name, aliases in columns.items():
        if key := next((key for key in _normalize_names(name, *aliases) if key in keys), None):
            if keys.count(key) > 1:
                raise InputError(f"{path} has two columns named {header[keys.index(key)].strip()!r}.")
            indices[name] = keys.index(key)
    return indices


def _read_rows(path: Path, file: TextIO, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each data row. Blank rows, comments, totals and repeated headers are not."""
    reader, column_count = csv.reader(file, delimiter=header.delimiter, skipinitialspace=True), len(header.names)
    for row in reader:
        if not "".join(row).strip() or row == header.names or (row[0].startswith("# ") and not any(row[1:])):
            continue
        if row[0].strip(" :").lower() in _SUMMARY_ROW_LABELS:
            continue
        line_number = header.line_number + reader.line_num
        if "".join(row[column_count:]).strip():
            raise InputError(
                f"{path}, line {line_number}: {len(row)} cells, but the header has {column_count}. "
                f"Put quotes around any value that contains {header.delimiter!r}."
            )
        yield line_number, row + [""] * (column_count - len(row))
