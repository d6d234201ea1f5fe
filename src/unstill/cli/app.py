"""The entry point: global options, error messages and the exit status."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import App, CycloptsError, Group, Parameter

from unstill import __version__
from unstill.cli import console, error_messages
from unstill.cli.commands import COMMANDS, USAGES
from unstill.core.errors import UnstillError, UsageError
from unstill.core.output_guard import protect_inputs
from unstill.kernels.threads import set_threads
lazy from unstill.cli.config import SettingsFile

_EXIT_INTERRUPTED, _EXIT_BROKEN_PIPE = 130, 141
_GLOBAL_OPTION = Parameter(group=Group("Global options", sort_key=99))


def build_app() -> App:
    app = App(
        name="unstill",
        help="Find what moves in video from a fixed camera.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(
            negative_iterable=(), negative_none=(), validator=error_messages.validate_local_path
        ),
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
    )
    for index, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"unstill.cli.{name}:{name}", name=name, help=summary, usage=USAGES.get(name), sort_key=index)
    app.suppress_keyboard_interrupt = app.meta.suppress_keyboard_interrupt = False

    @app.meta.default
    def run_command(
        *tokens: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
        config: Annotated[
            Path | None, _GLOBAL_OPTION, Parameter(help="A TOML file of settings. Flags override it.")
        ] = None,
        threads: Annotated[
            int | None, _GLOBAL_OPTION, Parameter(help="How many cores to use. By default, all.")
        ] = None,
        quiet: Annotated[
            bool,
            _GLOBAL_OPTION,
            Parameter(alias="-q", negative=(), show_default=False, help="Show no progress and no notes."),
        ] = False,
        verbose: Annotated[
            bool, _GLOBAL_OPTION, Parameter(negative=(), show_default=False, help="Also show debug messages.")
        ] = False,
    ) -> int | None:
        if config:
            settings = SettingsFile(config, app, tokens[0] if tokens else "")
            app.config = [settings]
            threads, quiet = settings.threads if threads is None else threads, quiet or settings.quiet
            verbose = verbose or settings.verbose
        if threads is not None:
            set_threads(threads)
        with console.capture_logs(quiet=quiet, verbose=verbose):
            return app(tokens)

    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. A command returns 1 for damaged input, and raises otherwise."""
    tokens = list(sys.argv[1:] if arguments is None else arguments)
    if tokens[:1] == ["help"]:
        tokens = [*tokens[1:], "--help"]
    console.register_url_arguments(tokens)
    if arguments is None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temporary files are removed, as on Ctrl-C
        atexit.register(gc.freeze)  # garbage-collecting Numba at exit would take 0.1 s
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output is UTF-8 on every platform, and an undecodable file name is escaped.
        sys.stdout.reconfigure(
            encoding=sys.stdout.encoding if sys.stdout.isatty() else "utf-8", errors="backslashreplace"
        )
    try:
        error_messages.check_no_empty_arguments(tokens)
        with protect_inputs():  # The settings file is an input of the command.
            status = build_app().meta(tokens)
        sys.stdout.flush()
        return status or 0
    except (CycloptsError, UsageError) as error:
        console.print_error(
            error_messages.format_parser_error(error) if isinstance(error, CycloptsError) else str(error)
        )
        return 2
    except KeyboardInterrupt:
        console.print_error("Interrupted.")
        return _EXIT_INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return _EXIT_BROKEN_PIPE
    except (UnstillError, OSError) as error:
        console.print_error(str(error))
        return 1
    except MemoryError:
        console.print_error("There is not enough memory.")
        return 1
