"""The record of what has been written for each input of a scan directory."""

from pathlib import PurePosixPath

import msgspec

from unstill.events.records import FileResult
from unstill.jobs.scan.event_clips import EventMedia
from unstill.jobs.scan.fingerprint import Fingerprint
from unstill.jobs.scan.state_file import EVENTS_DIRECTORY


class InputRecord(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The contents of the directory ``events/<name>``.

    Attributes
    ----------
    source : str
        The input's absolute path, or its redacted URL.
    media : list of EventMedia
        One for each event of `result`.
    parent : str or None
        Set in an archive, which holds files that a rescan displaced: the name of the record that they came from.
    unlisted_paths : list of str
        Files in an archive whose events are unknown.
    """

    name: str
    source: str
    result: FileResult
    is_live: bool = False
    fingerprint: Fingerprint | None = None
    media: list[EventMedia] = []
    parent: str | None = None
    unlisted_paths: list[str] = []

    @property
    def directory(self) -> PurePosixPath:
        return PurePosixPath(EVENTS_DIRECTORY, self.name)

    @property
    def paths(self) -> list[str]:
        return [*self.unlisted_paths, *(path for media in self.media for path in media.paths)]

    def is_confined(self) -> bool:
        """Return True if all paths lie in `directory`. Only such a record may cause a file to be moved or deleted."""
        return (
            self.directory.parts[0] == EVENTS_DIRECTORY
            and ".." not in self.directory.parts
            and not any("\\" in path or ":" in path for path in [self.name, *self.paths])
            and all(PurePosixPath(path).parent == self.directory for path in self.paths)
        )

    def select_events(self, media_by_index: dict[int, EventMedia]) -> InputRecord:
        """Return a copy with only the events at these indices, and with these files."""
        events = [msgspec.structs.replace(self.result.events[index]) for index in media_by_index]
        for event, media in zip(events, media_by_index.values(), strict=True):
            media.apply_to_event(event)
        omitted = [event for index, event in enumerate(self.result.events) if index not in media_by_index]
        filtered = sorted(self.result.filtered + [(event.start, event.end) for event in omitted])
        result = msgspec.structs.replace(self.result, events=events, filtered=filtered)
        return msgspec.structs.replace(self, result=result, media=list(media_by_index.values()))
