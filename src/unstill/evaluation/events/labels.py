"""Reading a table of labelled event times, and matching its rows to clip files."""

import math
import os
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from unstill.core.csv_reader import CsvTable, read_csv_table
from unstill.core.errors import InputError, UsageError
from unstill.core.timecode import format_time
from unstill.evaluation.events.metrics import TOLERANCE, Interval
from unstill.jobs.scan.inputs import VIDEO_SUFFIXES, Inputs

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")

_REQUIRED_COLUMNS = {"start": ["start time", "from", "begin", "time"]}
_OPTIONAL_COLUMNS = {
    "end": ["end time", "to", "until", "stop", "finish"],
    "length": ["duration"],
    "file": ["path", "clip", "video", "file name", "name"],
}


@dataclass
class LabelledClip:
    """A clip, and the (start, end) of each labelled event in it."""

    name: str
    path: Path
    events: list[Interval] = field(default_factory=list)

    def check_coverage(self, seconds: float, problems: list[str]) -> None:
        """Raise if the clip had read `problems`, or an event starts after its length in `seconds`."""
        if problems:
            raise InputError(f"{self.name} cannot be scored, since it cannot be read whole. {' '.join(problems)}")
        if late_starts := [start for start, _ in self.events if start > seconds + TOLERANCE]:
            raise InputError(
                f"An event in {self.name} is labelled at {format_time(late_starts[0])}, but the clip ends at "
                f"{format_time(seconds)}. Times count from the start of each clip."
            )


@dataclass
class EventLabels:
    table: Path
    clips: list[LabelledClip]
    notes: list[str]

    def list_files(self) -> list[Path]:
        return [self.table, *(clip.path for clip in self.clips)]


def find_event_table(path: Path, labels: Path | None) -> Path | None:
    """Return the event table that `labels` or `path` names, the only CSV file beside the clips, or None."""
    if (candidate := labels or path).suffix.lower() in TABLE_SUFFIXES and not candidate.is_dir():
        return candidate
    if labels or not path.is_dir():
        return None
    entries = [entry for entry in path.iterdir() if not entry.name.startswith(".")]
    tables = sorted(entry for entry in entries if entry.suffix.lower() == ".csv")
    has_clips = any(entry.suffix.lower() in VIDEO_SUFFIXES for entry in entries)
    if not (tables and has_clips) or any(entry.name.lower() == "groundtruth" for entry in entries):
        return None
    if len(tables) > 1:
        raise UsageError(f"{path} holds both {tables[0].name} and {tables[1].name}. Choose one with --labels.")
    return tables[0]


def read_event_labels(path: Path, table: Path) -> EventLabels:
    """Return the clips at `path` with their events. If `path` is the table, only the clips that it lists."""
    rows, is_table_only = read_csv_table(table, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS), path == table
    source = table.parent if is_table_only else path
    clip_index = _ClipIndex(rows, source, accepts_any_path=is_table_only)
    if "file" not in rows and len(clip_index.clips) != 1:
        raise InputError(f"{table} needs a column named file, to say which clip each event is in.")

    names = rows.get_texts("file") if "file" in rows else [clip_index.clips[0].name] * len(rows)
    clips_by_name: dict[str, LabelledClip | None] = {}
    for row, (name, interval) in enumerate(zip(names, _read_intervals(rows), strict=True)):
        if name not in clips_by_name:
            clips_by_name[name] = clip_index.find_clip(name, row)
        if (clip := clips_by_name[name]) and interval:
            clip.events.append(interval)
    listed_clips = {clip.name: clip for clip in clips_by_name.values() if clip}
    if not listed_clips and (is_table_only or clips_by_name):
        raise InputError(f"{table} names no clip" + ("." if is_table_only else f" that is {path}."))

    clips, notes = list(listed_clips.values()) if is_table_only else clip_index.clips, []
    if unlisted := [clip.name for clip in clips if clip.name not in listed_clips]:
        summary = ", ".join(unlisted[:5]) + f" and {len(unlisted) - 5} more" * (len(unlisted) > 5)
        notes.append(f"Not in {table.name}, so assumed to have no event: {summary}.")
    if other_count := sum(clip is None for clip in clips_by_name.values()):
        notes.append(f"Skipped: the rows of {other_count} other clip{'s' * (other_count > 1)} in {table.name}.")
    for clip in clips:
        clip.events = sorted(set(clip.events))
    return EventLabels(table, clips, notes)


class _ClipIndex:
    """Resolves a row's file name: as a path relative to the table, or else by its trailing components."""

    def __init__(self, rows: CsvTable, source: Path, accepts_any_path: bool) -> None:
        self._rows, self._source, self._accepts_any_path = rows, source, accepts_any_path
        self._external_clips: dict[Path, LabelledClip] = {}
        self._first_spelling: dict[str, str] = {}

    @cached_property
    def clips(self) -> list[LabelledClip]:
        inputs = Inputs.find([self._source])
        if inputs.live:
            raise UsageError(f"Labelled clips must be files, and {inputs.live[0].path} is a stream.")
        if not self._accepts_any_path and (
            unreadable := next((item for item in inputs.stored if not item.source), None)
        ):
            raise InputError(unreadable.problem)
        paths = [Path(item.path) for item in inputs.stored if item.source]
        return [LabelledClip(_get_relative_name(self._source, path), path) for path in paths]

    @cached_property
    def _clips_by_key(self) -> dict[str | Path, list[LabelledClip]]:
        index: dict[str | Path, list[LabelledClip]] = {}
        for clip in self.clips:
            for key in {clip.path.resolve(), _normalise_name(clip.path.name), _normalise_name(clip.path.stem)}:
                index.setdefault(key, []).append(clip)  # type: ignore[arg-type]
        return index

    def find_clip(self, name: str, row: int) -> LabelledClip | None:
        """Return the clip for `name`, or None if the source is a single file and `name` is another."""
        if not (parts := _split_path(name)):
            raise self._rows.create_error(row, "the file's name is empty.")
        exact_path = self._rows.path.parent / name.replace("\\", "/")
        if os.path.exists(exact_path):  # noqa: PTH110 (Path raises on a very long name)
            if exact_matches := self._clips_by_key.get(exact_path.resolve()):
                return exact_matches[0]
            if self._accepts_any_path:
                return self._external_clips.setdefault(exact_path.resolve(), LabelledClip(name, exact_path))
            if self._source.is_file():
                return None

        matches = [clip for clip in self._clips_by_key.get(parts[-1], ()) if _have_same_parents(name, clip.name)]
        if len(matches) > 1:
            raise self._rows.create_error(
                row, f"{name!r} could be {matches[0].name} or {matches[1].name}. Give its directory."
            )
        if not matches:
            if self._source.is_dir():
                raise self._rows.create_error(row, f"there is no clip named {name!r:.200} in {self._source}.")
            return None
        if not _have_same_parents(name, other := self._first_spelling.setdefault(matches[0].name, name)):
            raise self._rows.create_error(row, f"both {other!r} and {name!r} could be {matches[0].path}.")
        return matches[0]


def _get_relative_name(directory: Path, path: Path) -> str:
    return path.relative_to(directory).as_posix() if directory in path.parents else path.name


def _normalise_name(text: str) -> str:
    """Normalise Unicode and case: macOS stores decomposed accents, and Windows ignores case."""
    return unicodedata.normalize("NFKC", text).casefold()


def _split_path(name: str) -> tuple[str, ...]:
    return PurePosixPath(_normalise_name(name).replace("\\", "/")).parts


def _have_same_parents(name: str, other: str) -> bool:
    """Compare the parent directories that both paths specify, from the innermost outwards."""
    return all(
        part == other_part
        for part, other_part in zip(_split_path(name)[-2::-1], _split_path(other)[-2::-1], strict=False)
    )


def _read_intervals(rows: CsvTable) -> list[Interval | None]:
    """Return each row's (start, end), or None for a row without times. A missing end equals the start."""
    starts = rows.parse_times("start", empty=math.nan)
    if "end" in rows:
        ends = rows.parse_times("end", empty=math.nan)
    else:
        ends = starts + (rows.parse_times("length", empty=0) if "length" in rows else 0)
    intervals: list[Interval | None] = []
    for row, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        if math.isnan(start) and not math.isnan(end):
            raise rows.create_error(row, "the event has an end but no start.")
        if end < start:
            raise rows.create_error(
                row, f"the event ends at {format_time(end)}, before its start at {format_time(start)}."
            )
        intervals.append(None if math.isnan(start) else (start, start if math.isnan(end) else end))
    return intervals
