"""Checks the key, and hands the request to the `mcp` package."""

import asyncio
from collections.abc import Iterable
from importlib import import_module
from urllib.parse import urlsplit

from fastapi import Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from spanfold.errors import ForbiddenError
from spanfold.features import Features


def mcp_route(features: Features, own_urls: Iterable[str]) -> Route:
    origins = {f"{parts.scheme}://{parts.netloc}" for parts in map(urlsplit, own_urls)}
    return Route("/mcp", _Endpoint(features, origins), methods=["POST"], include_in_schema=False)


class _Endpoint:
    """It keeps no sessions, so any server behind a load balancer can answer. It has no stream to GET."""

    def __init__(self, features: Features, origins: set[str]) -> None:
        self._features = features
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        # MCP asks for this check. The Host header would not do, since a page can rebind its own name to us.
        if "origin" in request.headers and request.headers["origin"] not in self._origins:
            raise ForbiddenError("/mcp takes no request from another site's page")
        # The dashboard's cookie is not taken, so no web page can call this in a user's name.
        request.state.workspace = self._features.keyring.access(request.headers).require("read")
        # The package takes a second to load, which no start should wait for.
        tools = await asyncio.to_thread(import_module, "spanfold.mcp.tools")
        await tools.answer(scope, receive, send)
