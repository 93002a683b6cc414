"""Follows the stored records in the order of their arrival, and sends them to one destination."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from spanfold.config.destinations import Destination
from spanfold.config.intervals import INTERVALS
from spanfold.errors import DiskFullError, StartupError
from spanfold.exporter.delivery import Delivery
from spanfold.exporter.position import Position, starting_position, task_of
from spanfold.exporter.requests import Requests
from spanfold.exporter.transports import transport_to
from spanfold.ingest.deleted import DeletedRuns
from spanfold.jobs.runner import Jobs
from spanfold.metrics import Metrics
from spanfold.otlp.signals import LOGS, TRACES, Signal
from spanfold.storage.engine.checkpoints import Checkpoints
from spanfold.storage.engine.database import COMMIT_SLACK_US, Database
from spanfold.storage.records.arrivals import Arrivals, Insert

_RECORDS_A_BATCH = 10_000
_INSERTS_A_BATCH = 2000


class Forwarder:
    """Each signal has a position of its own: many backends take traces, and answer 404 to logs for ever."""

    def __init__(
        self,
        destination: Destination,
        others: list[Destination],
        database: Database,
        requests: Requests,
        deleted: DeletedRuns,
        jobs: Jobs,
        metrics: Metrics,
    ) -> None:
        """Make it before anything is accepted: a new destination gets what arrives from now on."""
        self._destination = destination
        self._database = database
        self._requests = requests
        self._jobs = jobs
        self._checkpoints = Checkpoints(database)
        self._slack_us = database.commit_slack_us
        try:
            self._transport = transport_to(destination)
        except OSError as error:
            raise StartupError(f"cannot use the certificates for {destination.name}: {error}") from None
        self._deliveries = {
            signal: Delivery(
                self._transport, destination.name, deleted, partial(self._pause, signal), metrics
            )
            for signal in (TRACES, LOGS)
            if destination.options.signal in (None, signal.name)
        }
        self._oldest_us: dict[Signal, int | None] = dict.fromkeys(self._deliveries)
        arrivals = Arrivals(database, destination.options.workspace)
        for signal in self._deliveries:
            position = starting_position(
                self._checkpoints, destination, others, signal, now := database.now_us()
            )
            position.follow_the_clock(arrivals, now, now - self._slack_us)
            if position != Position.load(self._checkpoints, task_of(destination, signal)):
                self._save(signal, position)
        metrics.forward_lag.labels(destination.name).set_function(self._lag_seconds)
        metrics.forward_held.labels(destination.name).set_function(lambda: bool(self.problems()))

    def start(self) -> None:
        for signal in self._deliveries:
            what = f"forward {signal.name} to {self._destination.name}"
            self._jobs.every(
                INTERVALS.forward_poll, what, partial(self._follow, signal), self._destination.task
            )

    def close(self) -> None:
        self._transport.close()

    def problems(self) -> list[str]:
        return [
            f"{self._destination.name} answers {delivery.held_for!r}, so its {signal.name} wait until that "
            "is mended"
            for signal, delivery in self._deliveries.items()
            if delivery.held_for
        ]

    def _follow(self, signal: Signal) -> None:
        arrivals = Arrivals(self._database, self._destination.options.workspace)
        while self._jobs.holds(self._destination.task):
            position, now = self._load(signal), self._database.now_us()
            if position.follow_the_clock(arrivals, now, settled_us := now - self._slack_us):
                self._save(signal, position)
            inserts, are_all = arrivals.after(position.floor_us, position.by_writer, signal is LOGS)
            for batch in _batches(inserts):
                self._send(arrivals, signal, batch, settled_us)
            if are_all:
                self._oldest_us[signal] = None
                self._catch_the_floor_up(signal, settled_us, position)
                self._jobs.pause(INTERVALS.forward_poll)
        self._oldest_us[signal] = None

    def _send(self, arrivals: Arrivals, signal: Signal, batch: list[Insert], settled_us: int) -> None:
        self._oldest_us[signal] = batch[0].received_us
        for piece in arrivals.records_of(batch, signal is LOGS):
            for request in self._requests.of(piece, self._destination.options.genai):
                self._deliveries[signal].deliver(request)
        # Read again, since a server that has started meanwhile may have found that the clock went back.
        position = self._load(signal)
        position.by_writer |= {insert.writer: insert.received_us for insert in batch}
        position.is_held = False
        # Another writer may have an insert with the very same stamp.
        position.raise_floor(
            min(batch[-1].received_us - 1, settled_us, self._database.now_us() - self._slack_us)
        )
        self._save(signal, position)

    def _catch_the_floor_up(self, signal: Signal, settled_us: int, last_seen: Position) -> None:
        """Or a signal that has no records would look through ever more of the other's."""
        if settled_us - last_seen.floor_us > COMMIT_SLACK_US:
            position = self._load(signal)
            position.raise_floor(min(settled_us, self._database.now_us() - self._slack_us))
            with suppress(DiskFullError):
                self._save(signal, position)

    def _pause(self, signal: Signal, seconds: float) -> None:
        if seconds and self._deliveries[signal].held_for and not (position := self._load(signal)).is_held:
            position.is_held = True
            self._save(signal, position)
        self._jobs.pause(seconds)

    def _load(self, signal: Signal) -> Position:
        return Position.load(self._checkpoints, task_of(self._destination, signal)) or Position(0)

    def _save(self, signal: Signal, position: Position) -> None:
        position.save(self._checkpoints, task_of(self._destination, signal))

    def _lag_seconds(self) -> float:
        oldest = min(filter(None, self._oldest_us.values()), default=None)
        return max(1e-6, (self._database.now_us() - oldest) / 10**6) if oldest else 0


def _batches(inserts: list[Insert]) -> Iterator[list[Insert]]:
    batch, records = [], 0
    for insert in inserts:
        batch.append(insert)
        records += insert.records
        if records >= _RECORDS_A_BATCH or len(batch) >= _INSERTS_A_BATCH:
            yield batch
            batch, records = [], 0
    if batch:
        yield batch
