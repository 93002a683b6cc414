"""Gets one request to its destination: with back-off, in halves if need be, and never for ever in vain."""

import logging
import random
import time
from threading import Event

from spanfold.exporter.requests import Outgoing
from spanfold.exporter.transports import Transport
from spanfold.metrics import Metrics

logger = logging.getLogger(__name__)

_FIRST_DELAY_SECONDS = 0.5
_LONGEST_DELAY_SECONDS = 30
_LONGEST_ASKED_DELAY_SECONDS = 3600
_QUIET_SECONDS = 60


class StoppingError(Exception):
    """The server is stopping. What was not answered is sent again after the next start."""


class Delivery:
    def __init__(self, transport: Transport, name: str, metrics: Metrics, stopping: Event) -> None:
        self._transport = transport
        self._name = name
        self._stopping = stopping
        self._taken, self._dropped = metrics.forwarded.labels(name), metrics.forward_dropped.labels(name)
        self._retries = metrics.forward_retries.labels(name)
        self._quiet_until: dict[str, float] = {}

    def deliver(self, request: Outgoing) -> None:
        """Returns once each record has been taken, or refused for good."""
        body, delay = request.body(), _FIRST_DELAY_SECONDS
        while not self._stopping.is_set():
            answer = self._transport.send(request.signal, body)
            if answer.kind != "retry":
                break
            self._retries.inc()
            self._report("failed, and will be tried again", answer.reason)
            asked = min(answer.delay_seconds, _LONGEST_ASKED_DELAY_SECONDS)
            self._stopping.wait(max(asked, delay * random.uniform(0.5, 1)))
            delay = min(2 * delay, _LONGEST_DELAY_SECONDS)
        else:
            raise StoppingError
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
