"""Keeps one of several servers on a shared store in step with the others."""

import time

from spanfold.services.catalog import CATALOG, Catalog
from spanfold.services.keys import NO_WORKSPACE, Keyring
from spanfold.storage.journal import FRESH_SECONDS, Journal


class Peers:
    def __init__(self, journal: Journal, keyring: Keyring, catalog: Catalog) -> None:
        self._journal = journal
        self._keyring = keyring
        self._catalog = catalog
        self._sizes: dict[tuple[str, str], int] = {}
        self.read_the_journal()

    def read_the_journal(self) -> None:
        began, sizes = time.monotonic(), self._journal.sizes()
        for (workspace, kind), _ in sizes.items() - self._sizes.items():
            if workspace == NO_WORKSPACE:
                self._keyring.reload()
            elif kind == CATALOG:
                self._catalog.reload(workspace)
        self._sizes = sizes
        self._keyring.current_until = began + FRESH_SECONDS
