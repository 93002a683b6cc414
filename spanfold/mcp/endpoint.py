"""Checks the key, and hands the request to the `mcp` package."""

import asyncio
from importlib import import_module

from fastapi import Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from spanfold.errors import ForbiddenError
from spanfold.features import Features


def mcp_route(features: Features) -> Route:
    return Route("/mcp", _Endpoint(features), methods=["POST"], include_in_schema=False)


class _Endpoint:
    """It keeps no sessions, so any server behind a load balancer can answer. It has no stream to GET."""

    def __init__(self, features: Features) -> None:
        self._features = features

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        # The dashboard's cookie is not taken, so no web page can call this in a user's name.
        request.state.workspace = self._features.keyring.access(request.headers).require("read")
        if "origin" in request.headers and request.headers.get("authorization", "").lower().startswith(
            "basic"
        ):
            raise ForbiddenError("from a browser, send the key as 'Authorization: Bearer <key>'")
        # The package takes a second to load, which no start should wait for.
        tools = await asyncio.to_thread(import_module, "spanfold.mcp.tools")
        await tools.answer(scope, receive, send)
