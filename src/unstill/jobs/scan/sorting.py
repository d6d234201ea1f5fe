"""`sort`: a hard link to each input, or a copy of it, in a directory named after its occupancy."""

import filecmp
import itertools
import shutil
from pathlib import Path
from typing import get_args

from unstill.core.atomic_files import write_file_atomically
from unstill.events.records import Occupancy
from unstill.jobs.scan.inputs import ScanInput


def list_occupancy_directories(directory: Path) -> list[Path]:
    return [directory / name for name in get_args(Occupancy)]


def sort_input(scan_input: ScanInput, relative_path: Path, occupancy: Occupancy, directory: Path) -> None:
    """Add the input's files under ``directory/occupancy``, and remove the entries of an earlier run elsewhere.

    Only an entry whose content the input still has is removed. An existing file is never replaced.
    """
    files = scan_input.source.files if scan_input.source else (scan_input.absolute_path,)
    for file in filter(Path.is_file, files):
        is_image_sequence = file.name != relative_path.name
        file_path = relative_path.parent / file.parent.name / file.name if is_image_sequence else relative_path
        for occupancy_directory in list_occupancy_directories(directory):
            entry = _find_entry(file, occupancy_directory / file_path)
            if occupancy_directory.name != occupancy:
                entry.unlink(missing_ok=True)
            elif not entry.exists():
                _link_or_copy(file, entry)


def _find_entry(source: Path, path: Path) -> Path:
    """Return the first of `path`, ``path~2`` and so on that is absent or has the content of `source`."""
    candidates = itertools.chain([path], (path.with_stem(f"{path.stem}~{number}") for number in itertools.count(2)))
    return next(
        candidate
        for candidate in candidates
        if not candidate.exists(follow_symlinks=False)
        or (candidate.is_file() and (candidate.samefile(source) or filecmp.cmp(candidate, source, shallow=False)))
    )


def _link_or_copy(source: Path, target: Path) -> None:
    """A symlink would break when the memory card is ejected."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.hardlink_to(source.resolve())
    except OSError:
        with write_file_atomically(target) as temporary_path:
            shutil.copy2(source, temporary_path)
