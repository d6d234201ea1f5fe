"""The files that cover a whole scan: the page with its JSON and CSV, and the video of all events."""

import time
from pathlib import Path

import msgspec

from unstill.core.output_guard import check_output_directory, check_outputs
from unstill.events.records import ScanResult
from unstill.events.settings import ScanSettings
from unstill.jobs.scan.fingerprint import Fingerprint, compute_digest, read_fingerprint
from unstill.jobs.scan.scan_directory import ScanDirectory
from unstill.jobs.scan.state_file import EVENTS_DIRECTORY, STATE_DIRECTORY, StateFile
from unstill.video.clip_muxer import CLIP_FORMATS
lazy from unstill.report.scan_page import write_scan_report
lazy from unstill.video.concat import concatenate_clips

_REPORT_NAMES = "index.html", "events.json", "events.csv"
_JOINED_STEM = "all-events"
_MAX_REFRESH_TIME_FRACTION, _MAX_REFRESH_INTERVAL = 0.02, 60.0


class _JoinedVideo(msgspec.Struct, forbid_unknown_fields=True):
    """The digest of the clips from which the video was made, and its own fingerprint."""

    key: str = ""
    fingerprint: Fingerprint | None = None


def check_report_files(directory: Path, one_video: bool, overwrite: bool) -> None:
    """Raise if writing the report would replace a file that no scan wrote."""
    check_output_directory(directory)
    check_output_directory(directory / EVENTS_DIRECTORY)
    check_outputs([directory / name for name in _REPORT_NAMES], overwrite=overwrite)
    if one_video:
        check_outputs(_list_joined_videos(directory), overwrite=overwrite or _owns_joined_video(directory))


class ReportWriter:
    """Writes the report of a result, together with what earlier runs left in the directory."""

    def __init__(self, directory: ScanDirectory, settings: ScanSettings) -> None:
        self._directory, self._root, self._settings = directory, directory.output.directory, settings
        self._next_refresh_time = 0.0
        self._owns_joined_video = _owns_joined_video(self._root)
        self.is_outdated = True

    def write_report(self, result: ScanResult) -> None:
        """Set `result.archived`, and write the files. Earlier runs on live input are listed before this one."""
        result.archived = self._directory.list_earlier_results(live=False)
        files = self._directory.list_earlier_results(live=True) + result.files
        write_scan_report(msgspec.structs.replace(result, files=files), self._settings, self._root)
        self.is_outdated = False

    def refresh_report(self, result: ScanResult) -> None:
        """Write the report if it is outdated, at a rate that takes a small fraction of the time."""
        if self.is_outdated and (start_time := time.monotonic()) >= self._next_refresh_time:
            self.write_report(result)
            interval = (time.monotonic() - start_time) / _MAX_REFRESH_TIME_FRACTION
            self._next_refresh_time = start_time + min(interval, _MAX_REFRESH_INTERVAL)

    def update_joined_video(self, result: ScanResult, is_requested: bool) -> None:
        """Join the clips if `is_requested`, or if an earlier run's video would otherwise be outdated."""
        existing_paths, state_file = _list_joined_videos(self._root), _get_joined_state_file(self._root)
        if not (is_requested or (existing_paths and self._owns_joined_video)):
            return
        files = self._directory.list_earlier_results(live=True) + result.files
        clips = [self._root / event.clip for file in files for event in file.events if event.clip]
        key, path = compute_digest([read_fingerprint(clip) for clip in clips]), next(iter(existing_paths), None)
        if not path or state_file.read(_JoinedVideo) != _JoinedVideo(key, read_fingerprint(path)):
            state_file.write(_JoinedVideo())
            path = concatenate_clips(clips, self._root / EVENTS_DIRECTORY / _JOINED_STEM).path if clips else None
            for stale_path in set(existing_paths) - {path}:
                stale_path.unlink()
            state_file.write(_JoinedVideo(key, read_fingerprint(path))) if path else state_file.delete()
        result.joined_video = path.relative_to(self._root).as_posix() if path else None


def _get_joined_state_file(directory: Path) -> StateFile:
    return StateFile(directory / STATE_DIRECTORY / "joined-video.jsonl")


def _list_joined_videos(directory: Path) -> list[Path]:
    paths = (directory / EVENTS_DIRECTORY / f"{_JOINED_STEM}{suffix}" for suffix in CLIP_FORMATS)
    return list(filter(Path.is_file, paths))


def _owns_joined_video(directory: Path) -> bool:
    """Version 0.1.0 kept no record of the video, so in a directory that it wrote the name is sufficient."""
    return _get_joined_state_file(directory).path.exists() or any((directory / STATE_DIRECTORY).glob("*-owner.json"))
