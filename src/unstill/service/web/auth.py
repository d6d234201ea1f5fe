"""The access token, and the middleware that every request passes through."""

import hmac
import os
import secrets
from contextlib import suppress
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from unstill.core.errors import OutputError

TOKEN_FILE_NAME = "token"

_COOKIE_MAX_AGE = 365 * 86_400
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def load_or_create_token(directory: Path) -> str:
    """Return the token that is stored in the directory. If there is none, generate it and store it with mode 600."""
    path = directory / TOKEN_FILE_NAME
    try:
        with suppress(FileNotFoundError):
            if token := path.read_text("utf-8-sig", "replace").strip():
                return token
            path.unlink()
        token = secrets.token_urlsafe(24)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(f"{token}\n")
    except OSError as error:
        raise OutputError(f"Cannot store the token in {path}: {error.strerror}.") from None
    return token


class Authenticator:
    def __init__(self, token: str) -> None:
        self._token = token.encode()
        # Browsers send a cookie to every port of a host, so it is not the token, and its name is per service.
        self._cookie_value = hmac.new(self._token, b"cookie value", "sha256").hexdigest()
        self._cookie_name = f"unstill_{hmac.new(self._token, b'cookie name', 'sha256').hexdigest()[:4]}"

    def is_authenticated(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return hmac.compare_digest(token.strip().encode(), self._token)
        return hmac.compare_digest(request.cookies.get(self._cookie_name, "").encode(), self._cookie_value.encode())

    def set_cookie(self, request: Request, response: Response) -> None:
        # "lax", not "strict", so that a link in a notification opens the page without a new login.
        is_secure = request.scope["scheme"] == "https"
        response.set_cookie(
            self._cookie_name, self._cookie_value, _COOKIE_MAX_AGE, secure=is_secure, httponly=True, samesite="lax"
        )

    def delete_cookie(self, response: Response) -> None:
        response.delete_cookie(self._cookie_name)


class AccessGuard:
    """Answers 401 without the token and 403 to a cross-site request, before any routing."""

    def __init__(self, app: ASGIApp, authenticator: Authenticator, login_page: Response) -> None:
        self._app, self._authenticator, self._login_page = app, authenticator, login_page

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
                if message["status"] == 401:
                    headers["WWW-Authenticate"] = "Bearer"
            await send(message)

        request, handler = Request(scope), self._app
        if not self._authenticator.is_authenticated(request):
            error = {"error": "Send the token in the header Authorization: Bearer TOKEN."}
            handler = self._login_page if scope["path"] == "/" else JSONResponse(error, 401)
        elif _is_cross_site(request):
            handler = JSONResponse({"error": "Cross-site requests are refused."}, 403)
        await handler(scope, receive, send_with_headers)


def _is_cross_site(request: Request) -> bool:
    if request.method == "GET" and request.scope["path"] == "/":
        return False  # other sites may link to the page, which holds no data and cannot be framed
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    # Over plain HTTP, except to localhost, browsers send only Origin.
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("Host")
