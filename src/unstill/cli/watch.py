import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from cyclopts import Parameter

from unstill.cli import console
from unstill.kernels.threads import get_threads, set_threads
lazy from unstill.service.watch import watch as start_service


def watch(
    *sources: Annotated[str, Parameter(name="FILE|URL")],
    directory: Annotated[Path | None, Parameter(alias="-o")] = None,
    host: str | None = None,
    port: int | None = None,
) -> int:
    """Watch live cameras until stopped: record events, send notifications, and serve a page and an API.

    Parameters
    ----------
    sources
        A TOML file that lists cameras and notification receivers, or the URLs of cameras.
    directory
        Where the event store, the clips and the snapshots go. By default the file's, or "recordings".
    host
        The address that the page and the API listen on. By default the file's, or 127.0.0.1.
    port
        By default the file's, or 8471.
    """
    with start_service(sources, directory=directory, host=host, port=port) as service:
        try:
            # The cameras already run in parallel. Splitting each frame as well would only add thread switches.
            set_threads(max(get_threads() // service.camera_count, 1))
            # The token is shown only to a terminal, so that it stays out of logs.
            login = f"#token={quote(service.token, safe='')}" if service.token_path and sys.stderr.isatty() else ""
            console.print_note(f"Recording to {service.directory}. The page is at {service.url}{login}")
            if service.token_path:
                console.print_note(f"The access token is in {service.token_path}.")
            service.wait()
        except KeyboardInterrupt:  # Ctrl-C or SIGTERM, the normal ways to stop
            console.print_note("Stopping.")
    return 0
