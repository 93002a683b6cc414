"""Keeps one of several servers on a shared store in step with the others."""

import logging
import time
from threading import Event, Thread

from spanfold.errors import UnavailableError
from spanfold.services.catalog import CATALOG, Catalog
from spanfold.services.keys import NO_WORKSPACE, Keyring
from spanfold.storage.database import Database
from spanfold.storage.journal import FRESH_SECONDS, Journal
from spanfold.storage.members import HEARTBEAT_SECONDS, Members

logger = logging.getLogger(__name__)

_QUIET_SECONDS = 60


class Peers:
    def __init__(
        self, database: Database, members: Members, journal: Journal, keyring: Keyring, catalog: Catalog
    ) -> None:
        self._database = database
        self._members = members
        self._journal = journal
        self._keyring = keyring
        self._catalog = catalog
        self._sizes: dict[tuple[str, str], int] = {}
        self._stopping = Event()
        self._read_the_journal()
        self._thread = Thread(target=self._run, name="peers")
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        next_beat = next_report = 0.0
        while not self._stopping.wait(FRESH_SECONDS / 3):
            try:
                self._read_the_journal()
                if time.monotonic() >= next_beat:
                    next_beat = time.monotonic() + HEARTBEAT_SECONDS
                    self._database.set_clock()
                    self._members.beat()
            except UnavailableError as error:
                if time.monotonic() >= next_report:
                    next_report = time.monotonic() + _QUIET_SECONDS
                    logger.error("could not reach the store: %s", error.__cause__ or error)

    def _read_the_journal(self) -> None:
        began, sizes = time.monotonic(), self._journal.sizes()
        for (workspace, kind), _ in sizes.items() - self._sizes.items():
            if workspace == NO_WORKSPACE:
                self._keyring.reload()
            elif kind == CATALOG:
                self._catalog.reload(workspace)
        self._sizes = sizes
        self._keyring.current_until = began + FRESH_SECONDS
