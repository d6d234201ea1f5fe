"""Readers for ground-truth tracks and tracker results: MOTChallenge text, CVML XML and CSV tables."""

import configparser
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from unstill.core.csv_reader import has_columns
from unstill.core.errors import InputError
from unstill.tracking.track_io import create_tracks, read_tracks
from unstill.tracking.tracks import Tracks

TRACK_FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".xml")
SEQUENCE_LABELS = "gt/gt.txt"
_CVML_BOX_KEYS = ("xc", "yc", "w", "h")
_TRACK_COLUMNS = {"id": ["track", "track id", "tracker id"], "width": ["w"], "height": ["h"]}

# MOTChallenge class ids (Milan and others, 2016, table 6).
_PEDESTRIAN_CLASS, _ALL_CLASSES = 1, range(1, 14)
_DISTRACTOR_CLASSES = (2, 7, 8, 12)  # person on vehicle, static person, distractor, reflection
_MOT20_DISTRACTOR_CLASSES = (*_DISTRACTOR_CLASSES, 6)  # non-motorised vehicle


@dataclass(frozen=True)
class GroundTruth:
    """All labelled boxes, with two flags for each row.

    Only rows with `is_scored` are targets. A result box that matches a row with `is_distractor` is discarded.
    """

    tracks: Tracks
    is_scored: np.ndarray
    is_distractor: np.ndarray

    @classmethod
    def from_tracks(cls, tracks: Tracks) -> GroundTruth:
        return cls(tracks, np.ones(len(tracks), bool), np.zeros(len(tracks), bool))

    def select_rows(self, selection: np.ndarray) -> GroundTruth:
        return GroundTruth(
            Tracks(self.tracks.rows[selection]), self.is_scored[selection], self.is_distractor[selection]
        )


def has_track_labels(path: Path, labels: Path | None) -> bool:
    """Return whether the labels are a track file, or `path` is a MOTChallenge sequence without masks."""
    if labels is None and path.is_dir():
        return (path / SEQUENCE_LABELS).is_file() and not (path / "groundtruth").is_dir()
    if (labels := labels or path).suffix.lower() not in TRACK_FILE_SUFFIXES:
        return False
    return labels.suffix.lower() == ".xml" or _is_mot_text(labels) or has_columns(labels, _TRACK_COLUMNS)


def read_sequence_fps(directory: Path) -> float | None:
    """Return the frame rate in the directory's seqinfo.ini, or None without one."""
    try:
        (info := configparser.ConfigParser()).read(path := directory / "seqinfo.ini", "utf-8-sig")
        fps = info.getfloat("Sequence", "frameRate", fallback=None)
    except (configparser.Error, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if fps is not None and not 0 < fps < 10_000:
        raise InputError(f"In {path}, frameRate must be above 0 and below 10000, not {fps:g}.")
    return fps


def read_track_file(path: Path) -> Tracks:
    """Read every box of a track file. As in TrackEval, the confidence column of MOTChallenge results is ignored."""
    if path.suffix.lower() == ".xml":
        return _read_cvml(path)
    return _convert_mot_table(_read_mot_table(path), path) if _is_mot_text(path) else read_tracks(path)


def read_ground_truth(path: Path) -> GroundTruth:
    """Read labels, with TrackEval's rules for MOTChallenge text.

    Rows whose 7th column is 0 are not scored. The 8th column is a class from MOT16 on, and then only pedestrians are
    scored; in MOT15 it is -1 or a world coordinate.
    """
    if path.suffix.lower() == ".xml" or not _is_mot_text(path):
        return GroundTruth.from_tracks(read_track_file(path))
    table = _read_mot_table(path)
    is_considered, classes = table[:, 6] != 0, table[:, 7]
    if not np.isin(classes, _ALL_CLASSES).all():
        classes = np.full(len(table), _PEDESTRIAN_CLASS)
    is_scored = is_considered & (classes == _PEDESTRIAN_CLASS)
    if is_considered.any() and not is_scored.any():
        raise InputError(f"{path} has no box of class 1 in column 8. As in TrackEval, only class 1 is scored.")
    is_mot20 = any(part.upper().startswith("MOT20-") for part in path.absolute().parts[-3:])
    is_distractor = np.isin(classes, _MOT20_DISTRACTOR_CLASSES if is_mot20 else _DISTRACTOR_CLASSES)
    return GroundTruth(_convert_mot_table(table, path), is_scored, is_distractor)


def _is_mot_text(path: Path) -> bool:
    """MOTChallenge text has no header, and is empty if a tracker found nothing."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            head = file.read(4096).strip()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not head:
        return path.suffix.lower() == ".txt"
    return _parse_mot_row(head.partition("\n")[0]) is not None


def _parse_mot_row(line: str) -> list[float] | None:
    """Return the first 8 columns, with defaults for the last two, or None if the line is not 6 or more numbers."""
    if ";" in line or "\t" in line:  # saved by a spreadsheet, so a comma is a decimal mark
        line = line.replace(",", ".")
    try:
        values = [float(cell) for cell in line.replace(",", " ").replace(";", " ").replace('"', " ").split()[:8]]
    except ValueError:
        return None
    return values + [1.0, -1.0][len(values) - 6 :] if len(values) >= 6 else None


def _read_mot_table(path: Path) -> np.ndarray:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8 text')}.") from None
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # unedited files parse five times as fast
        if (table := np.loadtxt(lines, delimiter=",", usecols=range(8), comments=None, ndmin=2))[:, 0].min() >= 1:
            return table
    rows = []
    for number, line in enumerate(lines, 1):
        if (row := _parse_mot_row(line)) and row[0] >= 1:
            rows.append(row)
        elif line.strip(" \t,;"):
            raise InputError(
                f"{path}, line {number}: {line!r:.60} is not frame (from 1), id, left, top, width, height, as numbers."
            )
    return np.reshape(rows, (-1, 8))


def _convert_mot_table(table: np.ndarray, path: Path) -> Tracks:
    """MOTChallenge counts frames and pixels from 1. It has no timestamps, so `time` is the frame index."""
    frame, id, x, y, width, height = table[:, :6].T
    columns = {"frame": frame - 1, "time": frame - 1, "id": id, "x": x - 1, "y": y - 1}
    return create_tracks(columns | {"width": width, "height": height}, str(path))


def _read_cvml(path: Path) -> Tracks:
    try:
        boxes = [
            (float(frame.attrib["number"]), float(item.attrib["id"]), *(float(box.attrib[k]) for k in _CVML_BOX_KEYS))
            for frame in ElementTree.parse(path).iter("frame")
            for item in frame.iter("object")
            for box in item.findall("box")
        ]
    except (OSError, ElementTree.ParseError, ValueError, KeyError) as error:
        cause = f"an attribute {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"Cannot read {path} as CVML labels: {cause}.") from None
    frame, id, x, y, width, height = np.reshape(boxes, (-1, 6)).T
    columns = {"frame": frame, "time": frame, "id": id, "width": width, "height": height}
    return create_tracks(columns | {"x": x - width / 2, "y": y - height / 2}, str(path))
