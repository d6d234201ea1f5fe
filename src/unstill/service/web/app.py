"""The routes. Starlette runs the synchronous handlers on worker threads."""

import base64
import hashlib
import mimetypes
import re
import sqlite3
from collections.abc import Callable
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from unstill.core.errors import UnstillError, UsageError
from unstill.report.page import render_page
from unstill.service.camera import CameraWorker
from unstill.service.geometry import Geometry
from unstill.service.health import ServiceHealth
from unstill.service.media import MEDIA_DIRECTORY, MediaDirectory, parse_event_id
from unstill.service.previews import PreviewCache
from unstill.service.records import StoredEvent, convert_timestamp
from unstill.service.retention import RetentionPolicy
from unstill.service.store import EventStore
from unstill.service.web.auth import AccessGuard, Authenticator
from unstill.service.web.metrics import format_metrics
from unstill.service.web.query import MAX_LIMIT, parse_query

_MAX_BODY_BYTES = 256 << 10
_MAX_EVENT_ID = 2**63 - 1
_TIMELINE_INTERVAL = 300
_MAX_TIMELINE_DAYS = 32


class _EventChange(msgspec.Struct, forbid_unknown_fields=True):
    starred: bool


class Api:
    def __init__(
        self,
        store: EventStore,
        media: MediaDirectory,
        previews: PreviewCache,
        retention: RetentionPolicy,
        cameras: list[CameraWorker],
        get_health: Callable[[], ServiceHealth],
    ) -> None:
        self._store, self._media, self._previews, self._get_health = store, media, previews, get_health
        self._retention = retention
        self._cameras = {camera.health.id: camera for camera in cameras}

    def get_health(self, _request: Request) -> Response:
        return _encode_response(self._get_health())

    def get_metrics(self, _request: Request) -> Response:
        return Response(format_metrics(self._get_health()), media_type="text/plain; version=0.0.4")

    def list_events(self, request: Request) -> Response:
        query = parse_query(request)
        events = self._store.list_events(query.create_filter(), query.limit + 1, query.parse_cursor())
        page = events[: query.limit]
        cursor = f"{page[-1].start.timestamp():.6f}_{page[-1].id}" if len(events) > len(page) else None
        return _encode_response({"events": page, "next_cursor": cursor})

    def get_event(self, request: Request) -> Response:
        return _encode_response(self._find_event(request.path_params["id"]))

    async def update_event(self, request: Request) -> Response:
        change = msgspec.json.decode(await request.body(), type=_EventChange)
        event = await run_in_threadpool(self._find_event, request.path_params["id"])
        await run_in_threadpool(self._store.set_starred, event.id, change.starred)
        return await run_in_threadpool(self.get_event, request)

    def get_media_file(self, request: Request) -> Response:
        """Only a path that an event lists is served."""
        relative_path = f"{MEDIA_DIRECTORY}/{request.path_params['path']}"
        event = self._find_event(parse_event_id(relative_path))
        if relative_path not in (event.snapshot, event.clip) or not (path := self._media.resolve_path(relative_path)):
            raise HTTPException(404, "There is no such file.")
        if event.status != "open":
            return FileResponse(path, headers={"Cache-Control": "private, max-age=3600"})
        if "Range" in request.headers and relative_path == event.clip:
            return FileResponse(path)
        # The file may change while it is sent, and FileResponse would then exceed its Content-Length.
        return Response(path.read_bytes(), media_type=mimetypes.guess_file_type(path)[0])

    def get_preview(self, request: Request) -> Response:
        if not (clip := self._media.resolve_path(self._find_event(request.path_params["id"]).clip)):
            raise HTTPException(404, "The event has no clip.")
        return FileResponse(self._previews.get_preview(clip))

    def list_filter_values(self, _request: Request) -> Response:
        categories = self._store.list_categories()
        cameras = [camera.health.name for camera in self._cameras.values()] + [each[1] for each in categories]
        zones = [zone.name for camera in self._cameras.values() for zone in camera.geometry.current.zones]
        return _encode_response(
            {
                "cameras": list(dict.fromkeys(cameras)),
                "zones": sorted({*zones, *(zone for each in categories for zone in each[2])}),
                "labels": sorted({label for each in categories for label in each[3]}),
            }
        )

    def get_timeline(self, request: Request) -> Response:
        event_filter = parse_query(request).create_filter()
        camera, since, until = event_filter.camera, event_filter.since, event_filter.until
        if not until - since <= _MAX_TIMELINE_DAYS * 86_400:
            raise UsageError(f"Give a date, or since and until at most {_MAX_TIMELINE_DAYS} days apart.")
        first_watched_time = self._store.get_first_watched_time(camera) or since
        counts = self._store.count_events_by_interval(event_filter, _TIMELINE_INTERVAL)
        return _encode_response(
            {
                "interval": _TIMELINE_INTERVAL,
                "counts": [(convert_timestamp(start), count) for start, count in counts],
                "offline_periods": self._store.list_offline_periods(camera, since, until, 10 * MAX_LIMIT),
                "watched_since": convert_timestamp(max(first_watched_time, self._retention.get_cutoff_time(), 0)),
            }
        )

    def list_crossings(self, request: Request) -> Response:
        query = parse_query(request)
        event_filter = query.create_filter()
        selection = query.camera, event_filter.since, event_filter.until
        crossings = self._store.list_crossings(*selection, query.limit)
        return _encode_response({"crossings": crossings, "counts": self._store.count_crossings(*selection)})

    def list_offline_periods(self, request: Request) -> Response:
        query = parse_query(request)
        event_filter = query.create_filter()
        periods = self._store.list_offline_periods(query.camera, event_filter.since, event_filter.until, query.limit)
        return _encode_response({"offline_periods": periods})

    def get_live_snapshot(self, request: Request) -> Response:
        if not (snapshot := self._find_camera(request).encode_live_snapshot()):
            raise HTTPException(503, "The camera has sent no frame yet.")
        return Response(snapshot, media_type="image/jpeg")

    def get_geometry(self, request: Request) -> Response:
        return _encode_response(self._find_camera(request).geometry.current)

    async def set_geometry(self, request: Request) -> Response:
        camera = self._find_camera(request)
        geometry = msgspec.json.decode(await request.body(), type=Geometry) if request.method == "PUT" else None
        if not camera.health.width:
            raise HTTPException(503, "The camera has sent no frame yet.")
        await run_in_threadpool(camera.geometry.set_geometry, geometry, camera.health.width, camera.health.height)
        return self.get_geometry(request)

    def _find_event(self, event_id: int | None) -> StoredEvent:
        if event_id is None or event_id > _MAX_EVENT_ID or not (event := self._store.get_event(event_id)):
            raise HTTPException(404, "There is no such event.")
        return event

    def _find_camera(self, request: Request) -> CameraWorker:
        if not (camera := self._cameras.get(request.path_params["id"])):
            raise HTTPException(404, "There is no such camera.")
        return camera


def create_app(api: Api, token: str) -> ASGIApp:
    authenticator, page = Authenticator(token), _render_html("watch.html")

    async def get_page(_request: Request) -> Response:
        return HTMLResponse(*page)

    async def update_session(request: Request) -> Response:
        """The guard has already checked the token, so logging in only exchanges it for the cookie."""
        response = Response(status_code=204)
        if request.method == "POST":
            authenticator.set_cookie(request, response)
        else:
            authenticator.delete_cookie(response)
        return response

    routes = [
        Route("/", get_page),
        Route("/metrics", api.get_metrics),
        Route(f"/{MEDIA_DIRECTORY}/{{path:path}}", api.get_media_file),
        Route("/api/session", update_session, methods=["POST", "DELETE"]),
        Route("/api/health", api.get_health),
        Route("/api/events", api.list_events),
        Route("/api/events/{id:int}", api.get_event),
        Route("/api/events/{id:int}", api.update_event, methods=["PATCH"]),
        Route("/api/events/{id:int}/preview", api.get_preview),
        Route("/api/filters", api.list_filter_values),
        Route("/api/timeline", api.get_timeline),
        Route("/api/crossings", api.list_crossings),
        Route("/api/offline", api.list_offline_periods),
        Route("/api/cameras/{id}/snapshot", api.get_live_snapshot),
        Route("/api/cameras/{id}/zones", api.get_geometry),
        Route("/api/cameras/{id}/zones", api.set_geometry, methods=["PUT", "DELETE"]),
    ]
    error_types = HTTPException, UnstillError, msgspec.DecodeError, sqlite3.DatabaseError, OSError
    app = Starlette(
        routes=routes, exception_handlers=dict.fromkeys(error_types, _encode_error), max_body_size=_MAX_BODY_BYTES
    )
    text, _, headers = _render_html("watch_login.html")
    return AccessGuard(app, authenticator, HTMLResponse(text, 401, headers))


def _render_html(template: str) -> tuple[str, int, dict[str, str]]:
    """Return the text, status and headers of a page, with a policy that allows only the page's own scripts."""
    text = render_page(template)
    digests = (hashlib.sha256(code.encode()).digest() for code in re.findall("(?s)<script>(.*?)</script>", text))
    scripts = " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)
    policy = (
        f"default-src 'self'; script-src {scripts}; style-src 'unsafe-inline'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return text, 200, {"Content-Security-Policy": policy}


def _encode_response(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


async def _encode_error(_request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _encode_response({"error": error.detail}, error.status_code)
    return _encode_response({"error": str(error)}, 400 if isinstance(error, UsageError | msgspec.DecodeError) else 503)
