"""The output directory of a scan: its lock, its cached analyses, and the records of its files.

A rerun never overwrites a clip. It first moves the files that it cannot reuse to an archive directory, and afterwards
deletes only those of them whose footage is in a new clip.
"""

import filecmp
import itertools
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec
from filelock import FileLock, Timeout

from unstill import __version__
from unstill.core.atomic_files import TEMPORARY_PREFIX
from unstill.core.errors import OutputError
from unstill.events.records import Event, FileResult
from unstill.jobs.scan import migration
from unstill.jobs.scan.config import OutputConfig
from unstill.jobs.scan.event_clips import HEATMAP_NAME, SCENE_NAME, EventMedia
from unstill.jobs.scan.fingerprint import compute_digest, read_fingerprint
from unstill.jobs.scan.input_record import InputRecord
from unstill.jobs.scan.inputs import ScanInput
from unstill.jobs.scan.result_merger import ScannedFile
from unstill.jobs.scan.state_file import EVENTS_DIRECTORY, STATE_DIRECTORY, StateFile, decode_value, encode_value
from unstill.video.clip_muxer import CLIP_FORMATS

_COVERAGE_TOLERANCE = 0.5  # seconds of padding that a new clip may lack and still supersede an old one
_MEDIA_SUFFIX = rf"((-object\d+)?\.jpg|(\.preview)?({'|'.join(map(re.escape, CLIP_FORMATS))}))"


class ScanDirectory:
    """Holds the directory's lock until `close`, since two scans would replace each other's files."""

    def __init__(self, output: OutputConfig) -> None:
        self.output, self._root = output, output.directory
        self._state_directory = self._root / STATE_DIRECTORY
        self._lock = FileLock(self._state_directory / "lock", blocking=False)
        self._records: dict[str, InputRecord] = {}
        self._archive_names: defaultdict[str | None, set[str]] = defaultdict(set)
        self._current_names: set[str] = set()
        try:
            self._state_directory.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
            self._delete_temporary_files()
            self._load_records()
        except Timeout:
            raise OutputError(f"Another scan is writing to {self._root}. Wait for it, or use another.") from None
        except OSError as error:
            self.close()
            raise OutputError(f"Cannot write to {self._root}: {error.strerror}.") from error

    def close(self) -> None:
        self._lock.release()

    def get_chunk_cache(self, name: str, chunk_index: int, *dependencies: object) -> StateFile:
        return StateFile(self._get_state_path(name, f"chunk{chunk_index}"), compute_digest(__version__, *dependencies))

    def is_name_taken(self, name: str, scan_input: ScanInput) -> bool:
        """Return True if ``events/<name>`` holds the files of another input, or files that no scan wrote."""
        source, path = scan_input.source, self._root / EVENTS_DIRECTORY / name
        if record := self._records.get(name.casefold()):
            if record.is_live or record.parent or record.source == str(scan_input.absolute_path):
                return record.is_live or record.parent is not None
            # An input that has been moved keeps its name.
            return not source or Path(record.source).exists() or record.fingerprint != read_fingerprint(*source.files)
        if owner := migration.read_legacy_owner(self._root, name):
            return owner != str(scan_input.absolute_path)
        has_scene = any((path / image_name).exists() for image_name in (SCENE_NAME, HEATMAP_NAME))
        return path.is_file() or has_scene or bool(self._list_media_paths(name))

    def prepare_file(self, file: ScannedFile) -> list[EventMedia | None]:
        """Return the reusable files for each of `file.requests`, or None. All others are moved to an archive."""
        previous = self._records.get((name := file.plan.input.name).casefold()) or _create_record(file, [])
        index_by_key = {media.key: index for index, media in enumerate(previous.media)}
        reusable: dict[int, EventMedia] = {}
        indices = [index_by_key.get(request.compute_key()) for request in file.requests]
        for index, request in zip(indices, file.requests, strict=True):
            if index is not None and previous.media[index].satisfies_request(request, self.output):
                reusable[index] = previous.media[index]
        displaced_paths = self._list_media_paths(name) - {path for media in reusable.values() for path in media.paths}
        if displaced_paths:
            self._archive_files(previous, displaced_paths)
        if displaced_paths or name.casefold() not in self._records:
            self._save_record(previous.select_events(reusable))
        return [None if index is None else reusable.get(index) for index in indices]

    def commit_file(self, file: ScannedFile, media: list[EventMedia]) -> None:
        """Record the files of `file`, and delete the archived ones that they supersede."""
        self._current_names.add((record := _create_record(file, media)).name.casefold())
        self._save_record(record)
        for archive_name in sorted(self._archive_names[record.name.casefold()]):
            self._prune_archive(self._records[archive_name], record)
        for index in itertools.count(len(file.plan.chunks)):
            if not (path := self._get_state_path(record.name, f"chunk{index}")).exists():
                break
            path.unlink()

    def save_stream_status(self, name: str, result: FileResult) -> None:
        """Record the state of a live input. Its events are in the journal that `append_stream_event` writes."""
        self._current_names.add(name.casefold())
        summary = msgspec.structs.replace(result, events=[])
        self._save_record(InputRecord(name=name, source=result.path, result=summary, is_live=True))

    def append_stream_event(self, name: str, event: Event) -> None:
        try:
            with self._get_state_path(name, "journal").open("ab") as journal:
                journal.write(encode_value(event) + b"\n")
        except OSError as error:
            raise OutputError(f"Cannot write to {self._root}: {error.strerror}.") from error

    def list_earlier_results(self, *, live: bool) -> list[FileResult]:
        """Return the results that earlier runs left and this one has not replaced. Deleted files are omitted."""
        records = [
            record
            for key, record in sorted(self._records.items())
            if record.is_live == live and key not in self._current_names and (self._root / record.directory).is_dir()
        ]
        results = [self._omit_missing_files(record) for record in records]
        return [result for result in results if result.events or (live and result.frames)]

    def _get_state_path(self, name: str, kind: str) -> Path:
        return self._state_directory / f"{compute_digest(name.casefold())}-{kind}.jsonl"

    def _delete_temporary_files(self) -> None:
        """Delete what a killed run left."""
        pattern = f"{TEMPORARY_PREFIX}*"
        for path in [*self._state_directory.glob(pattern), *(self._root / EVENTS_DIRECTORY).rglob(pattern)]:
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _load_records(self) -> None:
        for path in self._state_directory.glob("*-record.jsonl"):
            if record := StateFile(path).read(InputRecord):
                if record.is_live and not record.media:
                    record.result.events = list(self._read_journal(record.name))
                    record.media = list(migration.recover_media(self._root, record))
                if record.is_confined():
                    self._index_record(record)
        report = migration.read_report(self._root)
        for result in report.files + report.archived:
            name = migration.get_result_name(result)
            if not name or name.casefold() in self._records:
                continue
            if (record := migration.recover_record(self._root, name, result)).is_confined():
                self._save_record(record)
        migration.delete_legacy_caches(self._root)

    def _read_journal(self, name: str) -> Iterator[Event]:
        if (path := self._get_state_path(name, "journal")).is_file():
            for line in path.read_bytes().splitlines():
                with suppress(ValueError, msgspec.ValidationError):  # A kill can truncate the last line.
                    yield decode_value(line, Event)

    def _index_record(self, record: InputRecord) -> None:
        self._records[record.name.casefold()] = record
        self._archive_names[record.parent and record.parent.casefold()].add(record.name.casefold())

    def _save_record(self, record: InputRecord) -> None:
        if self._records.get(record.name.casefold()) != record:
            StateFile(self._get_state_path(record.name, "record")).write(record)
        self._index_record(record)

    def _list_media_paths(self, name: str) -> set[str]:
        """Return the files in ``events/<name>`` that are named like those of an event."""
        directory = PurePosixPath(EVENTS_DIRECTORY, name)
        pattern = re.compile(rf"{re.escape(directory.name)}-\d{{4,}}{_MEDIA_SUFFIX}")
        paths = (self._root / directory).iterdir() if (self._root / directory).is_dir() else ()
        return {str(directory / path.name) for path in paths if pattern.fullmatch(path.name) and not path.is_dir()}

    def _archive_files(self, record: InputRecord, paths: set[str]) -> None:
        """Move `paths` to a new archive directory. Its record is written first, so that a kill loses no event."""
        names = (f"{record.name}/earlier-{number}" for number in itertools.count(1))
        name = next(name for name in names if not (self._root / EVENTS_DIRECTORY / name).exists())
        new_paths = {path: str(PurePosixPath(EVENTS_DIRECTORY, name, PurePosixPath(path).name)) for path in paths}
        moved_media = {index: media.map_paths(new_paths.get) for index, media in enumerate(record.media)}
        archive = record.select_events({index: media for index, media in moved_media.items() if media.paths})
        archive.name, archive.parent, archive.result.picture, archive.result.heat_map = name, record.name, None, None
        archive.unlisted_paths = sorted(
            {*new_paths.values()} - {path for media in archive.media for path in media.paths}
        )
        self._save_record(archive)
        (self._root / archive.directory).mkdir()
        for old_path, new_path in new_paths.items():
            (self._root / old_path).rename(self._root / new_path)

    def _prune_archive(self, archive: InputRecord, current: InputRecord) -> None:
        paths_by_size = defaultdict(list)
        for media in current.media:
            for path, fingerprint in zip(media.paths, media.fingerprints, strict=False):
                paths_by_size[fingerprint.size].append(self._root / path)

        def is_redundant(path: str) -> bool:
            """Return True if the file is missing, empty, or identical to a current one."""
            size = file.stat().st_size if (file := self._root / path).is_file() else 0
            return not size or any(filecmp.cmp(file, other, shallow=False) for other in paths_by_size[size])

        retained = {
            index: media
            for index, media in enumerate(archive.media)
            if not (_is_superseded(media, archive, current) or is_redundant(media.paths[0]))
        }
        pruned = archive.select_events(retained)
        pruned.unlisted_paths = list(itertools.filterfalse(is_redundant, archive.unlisted_paths))
        for path in {*archive.paths} - {*pruned.paths}:
            (self._root / path).unlink(missing_ok=True)
        if pruned.paths:
            return self._save_record(pruned)
        self._get_state_path(archive.name, "record").unlink(missing_ok=True)
        self._archive_names[current.name.casefold()].remove(archive.name.casefold())
        del self._records[archive.name.casefold()]
        with suppress(OSError):
            (self._root / archive.directory).rmdir()

    def _omit_missing_files(self, record: InputRecord) -> FileResult:
        def keep_if_present(path: str) -> str | None:
            return path if (self._root / path).is_file() else None

        present_media = {index: media.map_paths(keep_if_present) for index, media in enumerate(record.media)}
        return record.select_events(present_media).result


def _create_record(file: ScannedFile, media: Sequence[EventMedia]) -> InputRecord:
    scan_input = file.plan.input
    return InputRecord(
        name=scan_input.name,
        source=str(scan_input.absolute_path),
        result=msgspec.structs.replace(file.result, events=file.result.events[: len(media)]),
        fingerprint=file.plan.info.fingerprint,
        media=list(media),
    )


def _is_superseded(media: EventMedia, archive: InputRecord, current: InputRecord) -> bool:
    """Return True if a current clip holds the footage of `media`, or if it is only a thumbnail of the same source."""
    if not media.clip:
        return archive.fingerprint == current.fingerprint
    start, end = media.time_range
    return any(
        other.clip
        and other.source_digest == media.source_digest
        and other.time_range[0] - _COVERAGE_TOLERANCE <= start
        and end <= other.time_range[1] + _COVERAGE_TOLERANCE
        for other in current.media
    )
