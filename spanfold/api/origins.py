"""CORS, for the routes that a web page may call: OTLP and feedback. Keys name the origins."""

import re

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from spanfold.access.keys import Keyring

_FOR_PAGES = re.compile(r"[\w/]*/v1/(traces|logs|metrics)/?|/api/v1/traces/[\w-]+/feedback")


class NamedOrigins(CORSMiddleware):
    def __init__(self, app: ASGIApp, keyring: Keyring) -> None:
        super().__init__(app, allow_methods=["POST"], allow_headers=["*"], expose_headers=["Retry-After"])
        self._keyring = keyring

    def is_allowed_origin(self, origin: str) -> bool:
        return self._keyring.is_an_origin(origin)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        is_from_a_page = any(name == b"origin" for name, _ in scope.get("headers", ()))
        is_for_pages = is_from_a_page and _FOR_PAGES.fullmatch(path) and path.rstrip("/") != "/api/v1/traces"
        await (super().__call__ if is_for_pages else self.app)(scope, receive, send)
