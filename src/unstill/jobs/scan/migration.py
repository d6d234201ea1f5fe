"""Records for a scan directory that has none: one written by 0.1.0, or one whose state files were lost.

Version 0.1.0 stored each name's input path in ``*-owner.json``, and its events only in ``events.json``. Its cached
analyses are not converted: they come from another model, and have no track IDs.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec

from unstill.core.redaction import redact_text, redact_url
from unstill.events.records import FileResult, ScanResult
from unstill.jobs.scan.event_clips import EventMedia
from unstill.jobs.scan.fingerprint import compute_digest, read_fingerprint
from unstill.jobs.scan.input_record import InputRecord
from unstill.jobs.scan.state_file import STATE_DIRECTORY

_LIVE_NAME = re.compile(r".*-\d{8}-\d{6}(~\d+)?")
_ARCHIVE_NAME = re.compile(r"(.*)/earlier-\d+")


def read_report(directory: Path) -> ScanResult:
    """Return the contents of ``events.json``, or an empty result if it is absent or damaged."""
    if (path := directory / "events.json").is_file():
        with suppress(OSError, ValueError, RecursionError, msgspec.ValidationError):
            return msgspec.convert(json.loads(path.read_bytes()), ScanResult)
    return ScanResult()


def read_legacy_owner(directory: Path, name: str) -> str | None:
    """Return the absolute path of the input to which 0.1.0 gave `name`."""
    path = directory / STATE_DIRECTORY / f"{compute_digest(name.casefold())}-owner.json"
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads(path.read_bytes())["result"])
    return None


def delete_legacy_caches(directory: Path) -> None:
    for path in (directory / STATE_DIRECTORY).glob("*.json"):
        if re.fullmatch(r"[0-9a-f]{24}-(span|events)\d+\.json", path.name):
            path.unlink()


def get_result_name(result: FileResult) -> str | None:
    """Return the name of the directory that holds the files of `result`."""
    paths = [result.picture, *(event.thumbnail or event.clip for event in result.events)]
    return next(("/".join(PurePosixPath(path).parts[1:-1]) for path in paths if path), None)


def recover_record(directory: Path, name: str, result: FileResult) -> InputRecord:
    """Return the record of an entry of ``events.json``."""
    owner, archive_match = read_legacy_owner(directory, name), _ARCHIVE_NAME.fullmatch(name)
    is_live = not owner and bool(_LIVE_NAME.fullmatch(name)) and not Path(result.path).is_file()
    # Version 0.1.0 missed the passwords of some URLs.
    result.path, result.problems = redact_url(result.path), list(map(redact_text, result.problems))
    for event in result.events:
        event.path, result.occupancy = result.path, "occupied"
    source = result.path if is_live else owner or os.path.abspath(result.path)  # noqa: PTH100 (as in ScanInput)
    parent = archive_match[1] if archive_match else None
    record = InputRecord(name=name, source=source, result=result, is_live=is_live, parent=parent)
    record.media = list(recover_media(directory, record))
    return record


def recover_media(directory: Path, record: InputRecord) -> Iterator[EventMedia]:
    """Yield the files of each event. They have no key, so a rerun writes them again."""
    for event in record.result.events:
        media = EventMedia(clip=event.clip, thumbnail=event.thumbnail, preview=event.preview)
        media.crops = [labelled.crop for labelled in event.objects]
        media.clip_start, media.time_range = event.clip_start, (event.start, event.end)
        if media.paths and not record.is_live and _is_older(source := Path(record.source), directory / media.paths[0]):
            record.fingerprint = record.fingerprint or read_fingerprint(source)
            media.source_digest = compute_digest([record.fingerprint])
        yield media


def _is_older(source: Path, output: Path) -> bool:
    """Return True if `source` has been neither modified nor replaced since `output` was written."""
    with suppress(OSError):
        status = source.stat()
        return max(status.st_mtime_ns, status.st_ctime_ns) < output.stat().st_mtime_ns
    return False
