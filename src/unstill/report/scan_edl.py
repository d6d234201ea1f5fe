"""A scan's events as a CMX 3600 edit decision list, which video editors import as a timeline."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from unstill.core.atomic_files import PathLike, open_text_output
from unstill.core.redaction import get_logger
from unstill.events.records import FileResult, ScanResult
from unstill.events.timeline import merge_intervals
from unstill.report.tables import escape_control_characters

_RECORD_START_SECONDS = 3600  # Editors start a timeline at 01:00:00:00.
_MAX_PORTABLE_EDIT_COUNT = 999

_logger = get_logger(__name__)


class _Edit(NamedTuple):
    """A time range of a source file, in seconds."""

    path: str
    fps: float
    start: float
    end: float


def write_edl(path: PathLike, result: ScanResult, *, before: float, after: float) -> None:
    """Write one edit for each padded event. Overlapping ones are merged, and one that crosses a join is split.

    Timecodes are non-drop-frame, and count from the start of each file. The timeline has the first file's frame rate.
    """
    edits = list(_list_edits(result.files, before, after))
    if len(edits) > _MAX_PORTABLE_EDIT_COUNT:
        _logger.warning("The EDL has %d edits. Some editors read only %d.", len(edits), _MAX_PORTABLE_EDIT_COUNT)
    timeline_fps = edits[0].fps if edits else 25.0
    record_start = _RECORD_START_SECONDS * _get_timecode_base(timeline_fps)
    with open_text_output(path) as file:
        file.write("TITLE: unstill events\nFCM: NON-DROP FRAME\n")
        for number, edit in enumerate(edits, start=1):
            start, end = math.floor(edit.start * edit.fps + 1e-3), math.ceil(edit.end * edit.fps - 1e-3)
            record_end = record_start + round((end - start) * timeline_fps / edit.fps)
            timecodes = [_format_timecode(frame, edit.fps) for frame in (start, end)]
            timecodes += [_format_timecode(frame, timeline_fps) for frame in (record_start, record_end)]
            file.write(f"\n{number:03}  AX       B     C        {' '.join(timecodes)}\n")
            file.write(f"* FROM CLIP NAME: {escape_control_characters(Path(edit.path).name)}\n")
            file.write(f"* SOURCE FILE: {escape_control_characters(edit.path)}\n")
            record_start = record_end


def _list_edits(files: list[FileResult], before: float, after: float) -> Iterator[_Edit]:
    carried_end = 0.0
    for file in files:
        ranges = [(event.start - before, event.end + after) for event in file.events]
        if carried_end > 0:
            ranges.append((0.0, carried_end + after))
        is_on_disk = Path(file.path).exists()
        for start, end in merge_intervals(ranges) if file.fps else ():
            path = str(Path(file.path).absolute()) if is_on_disk else file.path
            yield _Edit(path, file.fps, max(start, 0.0), min(end, file.duration))
        # Only an event that crosses a join ends more than a frame after its file.
        overrun = max([carried_end, *(event.end for event in file.events)]) - file.duration
        carried_end = overrun if overrun * file.fps > 1 else 0.0


def _get_timecode_base(fps: float) -> int:
    return max(round(fps), 1)


def _format_timecode(frame_index: int, fps: float) -> str:
    seconds, frames = divmod(frame_index, _get_timecode_base(fps))
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}:{frames:02}"
