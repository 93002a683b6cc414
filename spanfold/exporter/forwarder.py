"""Follows the stored records in the order of their arrival, and sends them to one destination."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from threading import Event, Thread

from spanfold.config.destinations import Destination
from spanfold.errors import StartupError
from spanfold.exporter.delivery import Delivery, StoppingError
from spanfold.exporter.requests import Requests
from spanfold.exporter.transports import transport_to
from spanfold.metrics import Metrics
from spanfold.model.record import to_micros
from spanfold.storage.arrivals import Arrivals, Insert
from spanfold.storage.database import COMMIT_SLACK_US, Database
from spanfold.storage.positions import Positions

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_PAUSE_AFTER_A_FAULT_SECONDS = 5
_RECORDS_A_BATCH = 10_000
_INSERTS_A_BATCH = 2000
_STOP_SECONDS = 3


@dataclass
class _Position:
    """Each writer commits in the order of its stamps, but two writers' inserts may show in any order."""

    floor_us: int
    """Everything up to here has been sent, whoever wrote it."""
    by_writer: dict[int, int]

    def raise_floor(self, micros: int) -> None:
        self.floor_us = max(self.floor_us, micros)
        self.by_writer = {writer: sent for writer, sent in self.by_writer.items() if sent > self.floor_us}


class Forwarder:
    def __init__(
        self, destination: Destination, database: Database, requests: Requests, metrics: Metrics
    ) -> None:
        """Make it before anything is accepted: a new destination gets what arrives from now on."""
        self._destination = destination
        self._database = database
        self._requests = requests
        self._positions = Positions(database)
        self._stopping = Event()
        self._oldest_us: int | None = None
        try:
            self._transport = transport_to(destination)
        except OSError as error:
            raise StartupError(f"cannot use the certificates for {destination.name}: {error}") from None
        self._delivery = Delivery(self._transport, destination.name, metrics, self._stopping)
        position, now, since = self._load(), database.now_us(), destination.options.since
        if not position:
            self._save(_Position(max(to_micros(since) - 1, 0) if since else now, {}))
        elif position.floor_us > now and not since:
            # The clock has gone back, so new records will be stamped before the saved position.
            self._save(_Position(now, position.by_writer))
        metrics.forward_lag.labels(destination.name).set_function(self._lag_seconds)

    def start(self, is_our_turn: Callable[[str], bool]) -> None:
        # A daemon, since a destination that never answers must not hold up the exit.
        self._thread = Thread(target=self._run, args=[is_our_turn], name="forwarder", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(_STOP_SECONDS)
        self._transport.close()

    def _run(self, is_our_turn: Callable[[str], bool]) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                if is_our_turn(self._destination.task):
                    self._follow(is_our_turn)
                self._oldest_us = None
            except StoppingError:
                return
            except Exception as error:
                if not self._stopping.is_set():
                    logger.error(
                        "could not forward to %s, and will try again: %s",
                        self._destination.name,
                        error.__cause__ or error,
                    )
                self._stopping.wait(_PAUSE_AFTER_A_FAULT_SECONDS)

    def _follow(self, is_our_turn: Callable[[str], bool]) -> None:
        position = self._load() or _Position(0, {})
        with Arrivals.open(self._database, self._destination.options.workspace) as arrivals:
            while is_our_turn(self._destination.task):
                began_us = self._database.now_us()
                inserts, are_all = arrivals.after(position.floor_us, position.by_writer)
                settled_us = began_us - COMMIT_SLACK_US if self._database.is_shared else began_us
                for batch in _batches(inserts):
                    self._oldest_us = batch[0].received_us
                    self._send(arrivals, batch)
                    position.by_writer |= {insert.writer: insert.received_us for insert in batch}
                    # Another writer may have an insert with the very same stamp.
                    position.raise_floor(min(batch[-1].received_us - 1, settled_us))
                    self._save(position)
                if are_all:
                    self._oldest_us = None
                    if self._database.is_shared:
                        position.raise_floor(settled_us)
                    if self._stopping.wait(_POLL_SECONDS):
                        return

    def _send(self, arrivals: Arrivals, batch: list[Insert]) -> None:
        for piece in arrivals.records_of(batch):
            for request in self._requests.of(
                (record for record, _ in piece), self._destination.options.genai
            ):
                self._delivery.deliver(request)

    def _load(self) -> _Position | None:
        saved = self._positions.load(self._destination.task)
        return (
            _Position(saved["floor_us"], {int(writer): sent for writer, sent in saved["by_writer"].items()})
            if saved
            else None
        )

    def _save(self, position: _Position) -> None:
        self._positions.save(self._destination.task, asdict(position))

    def _lag_seconds(self) -> float:
        oldest = self._oldest_us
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
