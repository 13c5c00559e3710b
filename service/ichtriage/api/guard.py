"""Wraps every request: size limits, safe headers, and a log that holds no URL."""

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ichtriage import limits
from ichtriage.api import stow
from ichtriage.logs import describe, log

SAFE_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    ),
]


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        is_stow = scope["path"].startswith(stow.PREFIX)
        allowed = limits.MAX_STOW_BODY_BYTES if is_stow else limits.MAX_JSON_BODY_BYTES
        too_large = HTTPException(413, f"the request body may be {allowed // 1024} KiB")
        received = status = 0

        async def counted_receive() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > allowed:
                raise too_large
            return message

        async def safe_send(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *SAFE_HEADERS]
            await send(message)

        app = self._app
        if int(Headers(scope=scope).get("content-length") or 0) > allowed:
            app = JSONResponse({"detail": too_large.detail}, 413, {"Connection": "close"})
        elif "\0" in scope["path"] or b"%00" in scope["query_string"]:
            app = JSONResponse({"detail": "the URL holds a null character"}, 400)
        try:
            await app(scope, counted_receive, safe_send)
        except ClientDisconnect:
            return
        except Exception as error:
            log.error("request_failed", **describe(error))
            if not status:
                await JSONResponse({"detail": "internal error"}, 500)(scope, receive, safe_send)
        if scope["method"] != "GET" or status >= 400:
            route = getattr(scope.get("route"), "path", None)
            log.info("request", method=scope["method"], route=route, status=status)
