"""Reading and writing tracks as CSV, and writing them in MOTChallenge's format."""

import csv
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from unstill.core.atomic_files import PathLike, write_file_atomically
from unstill.core.csv_reader import read_csv_table
from unstill.core.errors import InputError
from unstill.tracking.dtypes import MERGED, OCCLUDED, TRACK_ROW, VISIBLE
from unstill.tracking.tracks import Tracks

COLUMNS = TRACK_ROW.names or ()
_CSV_ROW_FORMAT = "%d,%.3f,%d,%.1f,%.1f,%.1f,%.1f,%d,%.1f,%.1f,%d"
_MOT_ROW_FORMAT = "%d,%d,%.1f,%.1f,%.1f,%.1f,1,-1,-1,-1"
_ROWS_PER_WRITE = 10_000
_REQUIRED_COLUMNS = {
    "frame": ["frame index", "frame number"],
    "time": ["seconds", "timestamp", "t"],
    "id": ["track", "track id", "tracker id"],
    "x": ["left"],
    "y": ["top"],
    "width": ["w"],
    "height": ["h"],
}
_OPTIONAL_COLUMNS: dict[str, list[str]] = {name: [] for name in COLUMNS if name not in _REQUIRED_COLUMNS}
_MAX_PIXEL_VALUE = 1e9


def write_csv(tracks: Tracks, path: PathLike, extra_columns: Mapping[str, np.ndarray] | None = None) -> None:
    """Write a header and one row for each object in each frame.

    Each of `extra_columns` has one value for each row: a float (NaN gives an empty cell), or a word such as a label.
    """
    extra_columns = extra_columns or {}
    formats = [_CSV_ROW_FORMAT, *("%.3f" if column.dtype.kind == "f" else "%s" for column in extra_columns.values())]
    columns = [*(tracks.rows[name] for name in COLUMNS), *extra_columns.values()]
    _write_columns(path, [*COLUMNS, *extra_columns], ",".join(formats), columns)


def write_mot(tracks: Tracks, path: PathLike) -> None:
    """Write MOTChallenge text, which counts frames and pixels from 1."""
    rows = tracks.rows
    columns = [rows["frame"] + 1, rows["id"], rows["x"] + 1, rows["y"] + 1, rows["width"], rows["height"]]
    _write_columns(path, [], _MOT_ROW_FORMAT, columns)


def _write_columns(path: PathLike, header: list[str], row_format: str, columns: list[np.ndarray]) -> None:
    with write_file_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as file:
        if header:
            csv.writer(file, lineterminator="\n").writerow(header)
        for start in range(0, len(columns[0]), _ROWS_PER_WRITE):
            block = np.stack([column[start : start + _ROWS_PER_WRITE] for column in columns], axis=1, dtype=object)
            text = (row_format + "\n") * len(block) % tuple(block.ravel().tolist())
            file.write(re.sub(r",nan\b", ",", text.replace(",-0.0,", ",0.0,")))


def read_tracks(path: PathLike) -> Tracks:
    """Read a CSV file of tracks, as `track` or a spreadsheet saved it.

    The columns frame, time, id, x, y, width and height are required. Missing or empty area, vx, vy and state are 0.
    """
    path = Path(path)
    if (columns := _read_unmodified_csv(path)) is None:
        table = read_csv_table(path, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS)
        columns = {name: table.parse_numbers(name) for name in _REQUIRED_COLUMNS if name != "time"}
        columns |= {name: table.parse_numbers(name, empty=0) for name in _OPTIONAL_COLUMNS if name in table}
        has_clock_times = any(":" in cell for cell in table.cells["time"])
        columns["time"] = table.parse_times("time") if has_clock_times else table.parse_numbers("time")
    return create_tracks(columns, str(path))


def _read_unmodified_csv(path: Path) -> dict[str, np.ndarray] | None:
    """Read a file exactly as `write_csv` wrote it, ten times as fast as the general reader. Otherwise return None."""
    with suppress(OSError, ValueError), path.open(encoding="utf-8") as file, warnings.catch_warnings(action="ignore"):
        header = file.readline(4096).rstrip().split(",")
        if tuple(header[: len(COLUMNS)]) == COLUMNS:
            # Extra columns are parsed as text, so that a row with a wrong cell count is still rejected.
            fields = [(name, TRACK_ROW[name]) for name in COLUMNS] + [("", "U1")] * (len(header) - len(COLUMNS))
            rows = np.loadtxt(file, np.dtype(fields), delimiter=",", ndmin=1)
            if all(np.isfinite(rows[name]).all() for name in COLUMNS):
                return {name: rows[name] for name in COLUMNS}
    return None


def create_tracks(table: Any, name: str = "The table") -> Tracks:
    """Create validated tracks from any table that is indexed by column name, such as a DataFrame."""
    columns = {}
    for column in COLUMNS:
        try:
            columns[column] = np.asarray(table[column], np.float64)
        except KeyError, IndexError, TypeError, ValueError:
            if column in _REQUIRED_COLUMNS:
                raise InputError(f"{name} has no column of numbers named {column}.") from None
    rows = np.zeros(len(columns["id"]), TRACK_ROW)
    for column, values in columns.items():
        rows[column] = _validate_column(column, values, name)
    return Tracks(rows)


def _validate_column(column: str, values: np.ndarray, table_name: str) -> np.ndarray:
    if column in _OPTIONAL_COLUMNS:
        values = np.where(np.isnan(values), 0, values)
    if column in ("frame", "id"):
        is_valid, expected = (values == np.floor(values)) & (abs(values) < 2**53), "whole numbers"
    elif column in ("width", "height", "area"):
        is_valid, expected = (values >= 0) & (values < _MAX_PIXEL_VALUE), "sizes in pixels"
    elif column == "state":
        is_valid, expected = np.isin(values, (VISIBLE, MERGED, OCCLUDED)), "0, 1 or 2"
    else:
        is_valid, expected = abs(values) < (2**53 if column == "time" else _MAX_PIXEL_VALUE), "finite numbers"
    if not is_valid.all():
        raise InputError(f"{table_name}: the column {column} should hold {expected}, not {values[~is_valid][0]:g}.")
    return values
