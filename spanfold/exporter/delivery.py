"""Gets one request to its destination: retries with back-off, and splits it if it is too large."""

import logging
import random
import time
from collections.abc import Callable

from spanfold.exporter.requests import Outgoing
from spanfold.exporter.transports import Transport
from spanfold.ingest.deleted import DeletedRuns
from spanfold.metrics import Metrics

logger = logging.getLogger(__name__)

_FIRST_DELAY_SECONDS = 0.5
_LONGEST_DELAY_SECONDS = 30
_LONGEST_ASKED_DELAY_SECONDS = 3600
_QUIET_SECONDS = 60


class Delivery:
    def __init__(
        self,
        transport: Transport,
        name: str,
        deleted: DeletedRuns,
        pause: Callable[[float], None],
        metrics: Metrics,
    ) -> None:
        self._transport = transport
        self._name = name
        self._deleted = deleted
        self._pause = pause
        self._taken, self._dropped = metrics.forwarded.labels(name), metrics.forward_dropped.labels(name)
        self._retries = metrics.forward_retries.labels(name)
        self._quiet_until: dict[str, float] = {}
        self.held_for: str | None = None
        """The answer, while the destination refuses the key or the address."""

    def deliver(self, request: Outgoing) -> None:
        """Returns once each record has been taken, refused for good, or deleted meanwhile."""
        delay = _FIRST_DELAY_SECONDS
        while True:
            self._pause(0)
            if not (request := request.without(self._deleted)).records:
                self.held_for = None
                return
            answer = self._transport.send(request.signal, request.body())
            self.held_for = answer.reason[:200] if answer.kind == "hold" else None
            if answer.kind not in ("retry", "hold"):
                break
            self._retries.inc()
            self._report(
                f"is held, and {request.signal.name} wait until it takes the key and the path"
                if self.held_for
                else "failed, and will be tried again",
                answer.reason,
            )
            self._pause(
                max(min(answer.delay_seconds, _LONGEST_ASKED_DELAY_SECONDS), delay * random.uniform(0.5, 1))
            )
            delay = min(2 * delay, _LONGEST_DELAY_SECONDS)
        count = len(request.records)
        if answer.kind == "too_large" and count > 1:
            for half in request.halves():
                self.deliver(half)
            return
        dropped = min(max(answer.rejected, 0), count) if answer.kind == "taken" else count
        self._taken.inc(count - dropped)
        self._dropped.inc(dropped)
        if dropped:
            self._report("dropped records that were refused for good", answer.reason)

    def _report(self, what: str, reason: str) -> None:
        if time.monotonic() >= self._quiet_until.get(what, 0):
            self._quiet_until[what] = time.monotonic() + _QUIET_SECONDS
            logger.warning("forwarding to %s %s: %r", self._name, what, reason[:500])
