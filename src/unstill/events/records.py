"""The results of a scan. The JSON output has the same fields."""

from datetime import datetime, timedelta
from typing import Literal

import msgspec

from unstill.classification.records import LabelledObject

Box = tuple[int, int, int, int]
"""Left, top, width and height in source pixels."""

Status = Literal["ok", "damaged", "failed"]
Occupancy = Literal["occupied", "uncertain", "empty"]


class Event(msgspec.Struct, kw_only=True):
    """A time interval in which something moved.

    Attributes
    ----------
    path : str
        The input in which the event starts.
    start, end : float
        Seconds from the start of that input, without clip padding. Across a join, `end` lies past its duration.
    score : float
        The size of the main object, as a percentage of the frame.
    box : (x, y, width, height)
        Where the main object is at `moment`, the time of the thumbnail.
    extent : (x, y, width, height)
        The box around everything that moved.
    zones : list of str
        The zones in which something moved.
    track_ids : list of int
        The objects that moved. IDs are unique within one recording. Objects in a time-lapse have none.
    objects : list of LabelledObject
        With `detect`, the label of each moving object.
    clock : datetime or None
        The wall-clock time of `start`, if the input has one.
    clip, thumbnail : str or None
        Paths relative to the output directory.
    preview : str or None
        A small copy of a clip that browsers cannot play.
    clip_start : float or None
        The time in the input of the clip's first frame.
    """

    path: str = ""
    start: float
    end: float
    score: float
    box: Box
    moment: float
    extent: Box
    zones: list[str] = []
    track_ids: list[int] = []
    objects: list[LabelledObject] = []
    clock: datetime | None = None
    clip: str | None = None
    thumbnail: str | None = None
    preview: str | None = None
    clip_start: float | None = None

    @property
    def length(self) -> float:
        return round(self.end - self.start, 3)

    def attach_to_file(self, file: FileResult) -> Event:
        """Return a copy with the path and wall-clock time of `file`."""
        clock = file.clock and file.clock + timedelta(seconds=self.start)
        return msgspec.structs.replace(self, path=file.path, clock=clock)


class Gap(msgspec.Struct):
    """An interval in which a live input delivered no frames."""

    path: str
    start: float
    end: float


class FileResult(msgspec.Struct, kw_only=True):
    """What was read of one input, and what moved in it.

    Attributes
    ----------
    status : {"ok", "damaged", "failed"}
        A damaged input was scanned as far as it could be read. `problems` says what is wrong.
    occupancy : {"occupied", "uncertain", "empty"}
        Whether anything was in view, before the `since`, `until` and `classes` filters. A file without events is
        uncertain if part of it was not read, or if it may show a subject that does not move.
    filtered : list of (from, to)
        The events that those filters removed.
    fps : float
        The average frame rate.
    frames : int
        The frames read, analysed or not.
    gaps : list of (from, to)
        Intervals without frames.
    scanned : (from, to)
        The part that was scanned, gaps included: all of it, unless a start or an end was given.
    skimmed : list of (from, to)
        Intervals that a fast scan of version 0.1.0 skipped as static. New scans skip none.
    analysed_frames : int
        The number of frames that the model processed.
    analysed_size : (width, height) or None
        The model's working resolution.
    clock : datetime or None
        The wall-clock time of the first frame.
    picture, heat_map : str or None
        Paths, relative to the output directory, of the scene image and the motion heat map.
    """

    path: str
    status: Status = "ok"
    frames: int = 0
    duration: float = 0.0
    gaps: list[tuple[float, float]] = []
    events: list[Event] = []
    problems: list[str] = []
    scanned: tuple[float, float] = (0.0, 0.0)
    skimmed: list[tuple[float, float]] = []
    width: int = 0
    height: int = 0
    analysed_frames: int = 0
    analysed_size: tuple[int, int] | None = None
    clock: datetime | None = None
    picture: str | None = None
    heat_map: str | None = None
    fps: float = 0.0
    occupancy: Occupancy = "uncertain"
    filtered: list[tuple[float, float]] = []


class ScanResult(msgspec.Struct, kw_only=True):
    """The result of `unstill.scan`.

    Attributes
    ----------
    files : list of FileResult
        One for each input, in order.
    skipped : list of str
        Files in the given directories that are not videos.
    out_of_range : list of str
        Videos that were not scanned because they lie outside `since` and `until`.
    archived : list of FileResult
        Results of earlier scans into the output directory that this one does not repeat, with their clips.
    resumed : int
        How many of `files` an earlier run had finished.
    joined_video : str or None
        The video of all events, relative to the output directory.
    """

    version: int = 1
    files: list[FileResult] = []
    skipped: list[str] = []
    resumed: int = 0
    joined_video: str | None = None
    out_of_range: list[str] = []
    archived: list[FileResult] = []

    @property
    def events(self) -> list[Event]:
        """The events of all files."""
        return [event for file in self.files for event in file.events]

    @property
    def ok(self) -> bool:
        """Whether all input was read."""
        return all(file.status == "ok" for file in self.files)
