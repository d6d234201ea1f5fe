"""A JSON POST for each notification."""

import base64
import urllib.error
import urllib.request
from urllib.parse import unquote, urlsplit

import msgspec

from unstill import __version__
from unstill.service.config import WebhookConfig
from unstill.service.notifications.sink import SEND_TIMEOUT, RejectionError, Sink
from unstill.service.records import Notification

_UNAVAILABLE_STATUSES = {408, 429, 502, 503, 504}


class _RedirectRefuser(urllib.request.HTTPRedirectHandler):
    """urllib would follow a redirect with a GET that has no body, and report success."""

    def redirect_request(self, *_arguments: object, **_options: object) -> None:
        return None


class WebhookSink(Sink):
    def __init__(self, config: WebhookConfig) -> None:
        parts = urlsplit(config.url)
        login, _, host = parts.netloc.rpartition("@")
        self._url = parts._replace(netloc=host).geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": f"unstill/{__version__}"}
        if login:
            self._headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
        self._headers |= config.headers
        self._opener = urllib.request.build_opener(_RedirectRefuser)

    def send_notification(self, notification: Notification, snapshot: bytes | None) -> None:
        # The snapshot is embedded because the receiver has no token with which to fetch it.
        body = msgspec.json.encode(msgspec.structs.asdict(notification) | {"snapshot_base64": snapshot})
        try:
            self._opener.open(urllib.request.Request(self._url, body, self._headers), timeout=SEND_TIMEOUT).close()
        except urllib.error.HTTPError as error:
            error.close()
            error_type = ConnectionError if error.code in _UNAVAILABLE_STATUSES else RejectionError
            raise error_type(f"HTTP status {error.code}") from None
        except urllib.error.URLError as error:
            raise ConnectionError(error.reason) from None
