"""Output to stderr: progress, notes, warnings and errors. Results go to stdout, through `report.tables`."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from unstill.core.atomic_files import is_stdout
from unstill.core.redaction import redact_text
from unstill.kernels import compile_status
from unstill.report.tables import escape_control_characters, print_rows
lazy from unstill.pipeline.frame_loop import ReadSummary

_quiet = False
_urls: list[str] = []


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Error: " if record.levelno >= logging.ERROR else "Warning: " * (record.levelno >= logging.WARNING)
        _print_stderr(prefix + self.format(record))


@contextmanager
def capture_logs(*, quiet: bool, verbose: bool) -> Iterator[None]:
    """Print the library's log records: warnings always, INFO unless `quiet`, and DEBUG if `verbose`."""
    global _quiet
    _quiet = quiet
    logger, handler = logging.getLogger("unstill"), _StderrHandler()
    previous_level = logger.level
    logger.setLevel(logging.DEBUG if verbose else logging.WARNING if quiet else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def register_url_arguments(arguments: Iterable[str]) -> None:
    """Record the URLs among `arguments` for redaction, because the parser's messages quote them."""
    _urls[:] = [
        argument.split("=", 1)[-1] if argument.startswith("-") else argument
        for argument in arguments
        if "://" in argument
    ]


def print_note(message: str) -> None:
    """Print `message` unless --quiet is set."""
    if not _quiet:
        _print_stderr(message)


def print_warning(message: str) -> None:
    """Print a warning, even with --quiet."""
    _print_stderr(f"Warning: {message}")


def print_error(message: str) -> None:
    _print_stderr(f"Error: {message}")


def report_damage(name: str, problems: list[str]) -> int:
    """Print a warning if there are `problems`, and return the exit status."""
    if problems:
        print_warning(f"{name} is damaged, and was read as far as it could be. {' '.join(problems)}")
    return 1 if problems else 0


def report_output(summary: ReadSummary, output: Path, format: str) -> int:
    """Print what a job wrote from one video, and return the exit status."""
    if format == "table" or is_stdout(output):
        print_note(f"Wrote {summary.frames} frame{'s' * (summary.frames != 1)} to {output}.")
    else:
        row = {"path": summary.source, "status": summary.status, "frames": summary.frames, "gaps": summary.gaps}
        row["output"] = output
        print_rows([row], list(row), format, document=row)
    return report_damage(summary.source, summary.problems)


def _print_stderr(message: str) -> None:
    message = redact_text(message, _urls)
    print("\n".join(map(escape_control_characters, message.split("\n"))), file=sys.stderr)


class _CompileStatus:
    """A Rich renderable that is evaluated at each refresh."""

    def __rich__(self) -> str:
        return compile_status.format_status()


@contextmanager
def show_progress(label: str) -> Iterator[Callable[[float, float | None], None]]:
    """Show a bar, on a terminal only. Yields `update(done, total)`, which library functions take as `progress=`."""
    if _quiet or not sys.stderr.isatty():
        yield lambda _done, _total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, RenderableColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    # Rich would send stdout to the bar's console, which is stderr: correct only where both are the same terminal.
    with Progress(
        *columns,
        RenderableColumn(_CompileStatus()),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(escape_control_characters(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
