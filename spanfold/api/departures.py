"""Stops a read when its client hangs up."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spanfold.model.waiter import WAITER, Waiter


class WatchForDepartures:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A change goes through whether or not anyone waits for it.
        if scope.get("method") != "GET":
            await self._app(scope, receive, send)
            return
        waiter, departed = Waiter(), asyncio.Event()

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            departed.set()
            await asyncio.to_thread(waiter.leave)

        async def receive_the_departure() -> Message:
            await departed.wait()
            return {"type": "http.disconnect"}

        token, watching = WAITER.set(waiter), asyncio.create_task(watch())
        try:
            await self._app(scope, receive_the_departure, send)
        except Exception:
            # A reply that was under way has been cut short on purpose.
            if not waiter.has_left:
                raise
        finally:
            watching.cancel()
            WAITER.reset(token)
