"""Checks the host, origin, credentials and size of every request, and adds security headers."""

import hashlib
import os
import re
import secrets
from collections.abc import Collection

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trafficopt.report.basemap import read_basemap
from trafficopt.service.multipart import require_close_delimiter
from trafficopt.service.peers import find_client_uid

MAX_UPLOAD_MB, MAX_BODY_MB = 500, 1
COOKIE_NAME = "trafficopt"
IMAGE_SOURCES = f"data: {_basemap.origin}" if (_basemap := read_basemap()) else "data:"
_HOST_PATTERN = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::\d{1,5})?")
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
PAGE_POLICY = (  # img-src is last, so that a page can append an origin
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; form-action 'self'; "
    f"base-uri 'none'; frame-ancestors 'none'; img-src 'self' {IMAGE_SOURCES}"
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": PAGE_POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def derive_cookie_value(token: str) -> str:
    return hashlib.sha256(f"cookie {token}".encode()).hexdigest()


class AccessMiddleware:
    """Accepts `allowed_hosts`, loopback and the socket's local address as Host. An empty `token` disables tokens."""

    def __init__(self, app: ASGIApp, *, allowed_hosts: Collection[str], token: str) -> None:
        self._app, self._token = app, token
        self._allowed_hosts = {*_LOOPBACK_HOSTS, *(host.lower() for host in allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit_mb = MAX_UPLOAD_MB if scope["path"] == "/api/scenarios" else MAX_BODY_MB
        size_error, byte_count = f"The request exceeds the limit of {limit_mb} MB.", 0

        async def receive_limited() -> Message:
            nonlocal byte_count
            message = await receive()
            if (byte_count := byte_count + len(message.get("body", b""))) > limit_mb * 10**6:
                raise HTTPException(413, size_error)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        rejection = self._check_origin(request) or self._check_local_user(request) or self._check_token(request)
        if not rejection and int(request.headers.get("content-length", 0)) > limit_mb * 10**6:
            rejection = _build_error_response(413, size_error)
        receive_checked = require_close_delimiter(receive_limited, request.headers.get("content-type", ""))
        await (rejection or self._app)(scope, receive_checked, send_with_headers)

    def _check_origin(self, request: Request) -> Response | None:
        """Prevent CSRF and DNS rebinding: any site can make a browser call loopback, or resolve its name to it."""
        headers, host = request.headers, request.headers.get("host", "").lower()
        host_match = _HOST_PATTERN.fullmatch(host)
        if not host_match or (host_match[1] or host_match[2]) not in {*self._allowed_hosts, request.scope["server"][0]}:
            return _build_error_response(
                403, "The Host header is not allowed. Start the server with --allow-host NAME to add one."
            )
        is_cross_origin = headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}")
        # A cross-site link may open the front page, which has no side effects.
        is_front_page = request.method == "GET" and request.scope["path"] == "/"
        if is_cross_origin or (
            headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_front_page
        ):
            return _build_error_response(403, "Requests from other origins are rejected.")
        return None

    def _check_local_user(self, request: Request) -> Response | None:
        """Every user of the machine can reach loopback. Without a token, admit only the server's own user and root."""
        if self._token or not request.client:
            return None
        if find_client_uid(request.client, request.scope["server"]) in (None, 0, os.getuid()):
            return None
        return _build_error_response(
            403, "This server belongs to another user. To share it, start it with TRAFFICOPT_TOKEN set."
        )

    def _check_token(self, request: Request) -> Response | None:
        path = request.scope["path"]
        if not self._token or path == "/" or path.startswith("/static/"):  # no data, only the sign-in form
            return None
        scheme, _, provided = request.headers.get("authorization", "").partition(" ")
        expected = self._token
        if scheme.lower() != "bearer":
            provided, expected = request.cookies.get(COOKIE_NAME, ""), derive_cookie_value(self._token)
        if secrets.compare_digest(provided.encode(), expected.encode()):
            return None
        if path.startswith("/scenarios/"):
            return RedirectResponse("/", 303)
        message = "This server needs its token, as 'Authorization: Bearer TOKEN'."
        return _build_error_response(401, message, {"WWW-Authenticate": "Bearer"})


def _build_error_response(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": message}, status, headers)
