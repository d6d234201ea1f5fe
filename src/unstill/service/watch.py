"""`unstill.watch`: starts the parts of the service, and stops them in reverse order."""

import threading
import time
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from typing import Self

import filelock

from unstill.core.atomic_files import PathLike
from unstill.core.errors import OutputError, UsageError
from unstill.core.redaction import get_logger
from unstill.pipeline.stop_token import StopToken
from unstill.service.camera import CameraWorker
from unstill.service.config import ServiceConfig
from unstill.service.config_loader import ConfigSource, load_config
from unstill.service.database import Database
from unstill.service.health import ServiceHealth
from unstill.service.media import MediaDirectory
from unstill.service.notifications.dispatcher import Dispatcher, create_sinks
from unstill.service.previews import PreviewCache
from unstill.service.recovery import recover_store
from unstill.service.retention import RetentionPolicy
from unstill.service.store import EventStore
lazy from unstill.classification.object_detector import load_detector
lazy from unstill.service.web.app import Api, create_app
lazy from unstill.service.web.auth import TOKEN_FILE_NAME, load_or_create_token
lazy from unstill.service.web.server import WebServer

_EXTRA_PACKAGES = {"starlette": "starlette", "uvicorn": "uvicorn", "paho": "paho-mqtt", "apprise": "apprise"}
_MAINTENANCE_INTERVAL = 2.0
_CAMERA_STOP_TIMEOUT = 20.0
_WAIT_INTERVAL = 0.5  # on Windows, a wait without a timeout does not receive Ctrl-C

_logger = get_logger(__name__)


class WatchService:
    """A running service, as `watch` returns it. Leaving a ``with`` block stops it.

    Attributes
    ----------
    url : str
        The address of the page.
    token : str
        The access token of the API and the page.
    token_path : Path or None
        The file that holds the token, if the configuration gave none.
    directory : Path
        Where the event store, the clips and the snapshots are.
    camera_count : int
    """

    def __init__(self, config: ServiceConfig, stop: StopToken | None = None) -> None:
        self.directory = directory = config.directory
        self.camera_count = len(config.cameras)
        self._stop, self._stopped = stop or StopToken(), threading.Event()
        self._maintenance_error: str | None = None
        sinks = create_sinks(config)
        for settings in (camera.settings for camera in config.cameras if camera.settings.detect):
            load_detector(settings.detector)
        with ExitStack() as resources:
            server = resources.enter_context(closing(WebServer(config.server)))
            resources.callback(_lock_directory(directory).release)
            self.url, self.token = server.url, config.server.token or load_or_create_token(directory)
            self.token_path = None if config.server.token else directory / TOKEN_FILE_NAME
            self._store = store = EventStore(resources.enter_context(closing(Database(directory))))
            self._media = media = MediaDirectory(directory, config.retention)
            self._retention, previews = RetentionPolicy(config.retention, store, media), PreviewCache(media)
            resources.callback(previews.clear)
            self._dispatcher = dispatcher = Dispatcher(config, sinks, store, media)
            recover_store(store, media, dispatcher)
            self._cameras = [CameraWorker(camera, store, media, dispatcher) for camera in config.cameras]
            dispatcher.start()
            resources.callback(dispatcher.stop)
            api = Api(store, media, previews, self._retention, self._cameras, self.get_health)
            server.start(create_app(api, self.token))
            resources.callback(server.close)
            resources.callback(self._stop_cameras)
            for camera in self._cameras:
                camera.start()
            threading.Thread(target=self._run, args=[resources.pop_all()], name="unstill-service", daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.stop()

    def stop(self) -> None:
        """End the open events, finish their clips, and return when the service has stopped. Any thread may call it."""
        self._stop.stop()
        self.wait()

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the service has stopped or `timeout` seconds have passed, and return whether it has stopped."""
        if timeout is not None:
            return self._stopped.wait(timeout)
        while not self._stopped.wait(_WAIT_INTERVAL):
            pass
        return True

    def get_health(self) -> ServiceHealth:
        """Return the state of each camera, of each sink and of the storage."""
        cameras, sinks = [camera.status.copy_health() for camera in self._cameras], self._dispatcher.get_health()
        write_error = self._store.database.write_error
        problems = [
            write_error and f"Cannot write to the event store: {write_error}.",
            self._maintenance_error and f"Cannot delete old recordings: {self._maintenance_error}.",
            not self._media.has_free_space() and "The disk is nearly full, so no clips or snapshots are recorded.",
        ]
        is_degraded = (
            any(problems)
            or any(sink.error for sink in sinks)
            or any(camera.state != "online" or camera.problems for camera in cameras)
        )
        return ServiceHealth(
            status="degraded" if is_degraded else "ok",
            problems=[problem for problem in problems if isinstance(problem, str)],
            cameras=cameras,
            sinks=sinks,
            media_size=self._store.get_media_size(),
            free_space=self._media.get_free_space(),
            revision=self._store.revision,
        )

    def _run(self, resources: ExitStack) -> None:
        try:
            with resources:
                self._run_maintenance()
                while not self._stop.wait(_MAINTENANCE_INTERVAL):
                    self._run_maintenance()
        finally:
            self._stopped.set()

    def _run_maintenance(self) -> None:
        try:
            self._store.database.flush_writes()
            self._retention.apply_limits()
        except Exception as error:  # the cameras must keep running
            if not self._maintenance_error:
                _logger.error("Cannot delete old recordings: %s.", error)
            self._maintenance_error = str(error)
        else:
            self._maintenance_error = None

    def _stop_cameras(self) -> None:
        deadline = time.monotonic() + _CAMERA_STOP_TIMEOUT
        for camera in self._cameras:
            camera.request_stop()
        for camera in self._cameras:
            camera.join(deadline)


def watch(
    source: ConfigSource,
    *,
    directory: PathLike | None = None,
    host: str | None = None,
    port: int | None = None,
    stop: StopToken | None = None,
) -> WatchService:
    """Start watching live cameras on background threads, and return the running service.

    Parameters
    ----------
    source : path, URL, list of URLs, or dict
        A TOML file, the URLs of cameras, or a dict with the content of such a file.
    directory : path, optional
        Where the event store, the clips and the snapshots go. By default the file's, or ``recordings``.
    host : str, optional
        The address that the page and the API listen on. By default the file's, or 127.0.0.1.
    port : int, optional
        By default the file's, or 8471. 0 selects a free port.
    stop : StopToken, optional
        Stops the service, as `WatchService.stop` does.

    Examples
    --------
    >>> with watch("cameras.toml") as service:  # doctest: +SKIP
    ...     service.wait(timeout=3600)
    """
    if not all(map(find_spec, _EXTRA_PACKAGES)):
        raise UsageError(
            f'watch needs the "watch" extra. Install it with: pip install {" ".join(_EXTRA_PACKAGES.values())} '
            '(in a clone: pip install ".[watch]")'
        )
    return WatchService(load_config(source, directory=directory, host=host, port=port), stop)


def _lock_directory(directory: Path) -> filelock.BaseFileLock:
    lock = filelock.FileLock(directory / ".unstill-watch.lock", thread_local=False)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UsageError(f"Another unstill watch is using the directory {directory}.") from None
    except OSError as error:
        raise OutputError(f"Cannot write to the directory {directory}: {error.strerror}.") from None
    return lock
