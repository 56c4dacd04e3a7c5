"""Who may talk to the server: this machine or a holder of the token, and no other site's page."""

import base64
import contextlib
import ipaddress
import re
import secrets

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.casefold() == "localhost"


def _offered_token(authorization: str) -> bytes:
    """Programs send a bearer token. A browser asks for it as the password of any user."""
    scheme, _, given = authorization.partition(" ")
    if scheme.casefold() == "basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.encode("latin-1") if scheme.casefold() == "bearer" else b""


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if origin not in (None, f"http://{host}", f"https://{host}"):
            return JSONResponse({"detail": "the Origin header names another site"}, 403)
        if not self.token:
            # Another site can point a name of its own at this machine, and is then the origin.
            if is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
                return None
            detail = "the Host header must be localhost or 127.0.0.1; other names need a token"
            return JSONResponse({"detail": detail}, 403)
        offered = _offered_token(headers.get("authorization", ""))
        if secrets.compare_digest(offered, self.token.encode()):
            return None
        detail = "the token is missing or wrong; send it as 'Authorization: Bearer TOKEN'"
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": 'Basic realm="jaxfew"'})
