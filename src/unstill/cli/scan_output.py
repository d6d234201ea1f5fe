"""What the scan command prints."""

import io
from collections import Counter
from pathlib import Path

import msgspec

from unstill.cli import console
from unstill.core.timecode import format_time
from unstill.events.records import Event, FileResult, Gap, ScanResult
from unstill.report.scan_rows import CSV_COLUMNS, Row, create_flat_row, create_row
from unstill.report.tables import print_rows, write_csv

_EVENT_COLUMNS = "path", "start", "end", "length", "clock", "score", "box", "labels", "zones", "clip"
_FILE_COLUMNS = "path", "status", "events", "duration", "frames", "unread", "occupancy"
_FORMATTERS = dict.fromkeys(("start", "end", "duration", "unread"), format_time) | {
    "length": "{:.1f} s".format,
    "score": "{:.3g}%".format,
    "clock": lambda text: text[:19].replace("T", " "),
}


class ResultPrinter:
    """Prints JSON lines and CSV as the items arrive, and a table or a JSON document at the end.

    With a `format` of None, only warnings are printed.
    """

    def __init__(self, format: str | None) -> None:
        self._format, self._has_header = format, False

    def print_item(self, item: Event | Gap | FileResult) -> None:
        if self._format == "jsonl":
            print_rows([create_row(item)], (), "jsonl")
        elif self._format == "csv":
            self._print_csv([create_flat_row(item)])
        if isinstance(item, Gap):
            console.print_note(f"{item.path} gave no frames from {format_time(item.start)} to {format_time(item.end)}.")
        elif isinstance(item, FileResult) and item.status == "damaged":
            console.report_damage(item.path, item.problems)
        elif isinstance(item, FileResult) and item.status == "failed":
            cause = " ".join(item.problems)
            console.print_warning(cause if item.path in cause else f"{item.path} was not scanned. {cause}")

    def print_result(self, result: ScanResult) -> None:
        if self._format == "json":
            print_rows([], (), "json", document=msgspec.to_builtins(result))
        elif self._format == "csv":
            self._print_csv([])
        elif self._format == "table" and result.files:
            if result.events:
                _print_table(list(map(create_flat_row, result.events)), _EVENT_COLUMNS)
                print()
            _print_table(list(map(_create_file_row, result.files)), _FILE_COLUMNS)

    def _print_csv(self, rows: list[Row]) -> None:
        write_csv(rows, CSV_COLUMNS, buffer := io.StringIO())
        print(buffer.getvalue().partition("\n")[2] if self._has_header else buffer.getvalue(), end="", flush=True)
        self._has_header = True


def print_summary(result: ScanResult, output: Path | None, sort_directory: Path | None = None) -> int:
    """Print what was and was not analysed, and return the exit status."""
    files = result.files
    sentences = [f"{_format_count(len(result.events), 'event')} in {_format_count(len(files), 'file')}."]
    if filtered_count := sum(len(file.filtered) for file in files):
        sentences.append(f"The filters removed {filtered_count:,} more.")
    if unread_count := sum(file.status != "ok" for file in files):
        sentences.append(f"{_format_count(unread_count, 'file')} could not be read in full.")
    if result.out_of_range:
        sentences.append(f"Skipped {_format_count(len(result.out_of_range), 'file')} outside --since and --until.")
    if result.skipped:
        sentences.append(f"Skipped {_format_count(len(result.skipped), 'other file')}, such as {result.skipped[0]}.")
    if result.resumed:
        sentences.append(f"An earlier run had finished {_format_count(result.resumed, 'file')}.")
    if archived_count := sum(len(file.events) for file in result.archived):
        sentences.append(f"Kept {_format_count(archived_count, 'event')} of earlier runs.")
    console.print_note(" ".join(sentences + _describe_analysis(files)))
    if sort_directory:
        counts = Counter(file.occupancy for file in files)
        text = ", ".join(f"{count:,} {occupancy}" for occupancy, count in sorted(counts.items()))
        console.print_note(f"Sorted into {sort_directory}: {text or 'no files'}.")
    if output:
        console.print_note(f"Open {output / 'index.html'}")
    return 0 if result.ok else 1


def _describe_analysis(files: list[FileResult]) -> list[str]:
    sentences = []
    if frame_count := sum(file.frames for file in files):
        sizes = [f"{width}x{height}" for width, height in sorted(filter(None, {file.analysed_size for file in files}))]
        size_text = f", at {' to '.join(dict.fromkeys([sizes[0], sizes[-1]]))}" if sizes else ""
        sentences.append(
            f"Analysed {sum(file.analysed_frames for file in files):,} of {frame_count:,} frames{size_text}."
        )
    return sentences


def _create_file_row(file: FileResult) -> Row:
    return create_row(file) | {"unread": sum(end - start for start, end in file.gaps) or None}


def _print_table(rows: list[Row], columns: tuple[str, ...]) -> None:
    non_empty_columns = [column for column in columns if any(row[column] not in (None, "") for row in rows)]
    print_rows(rows, non_empty_columns, styles=_FORMATTERS)


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
