"""The one place that knows the two kinds of store apart. The rest of the server is given a `Store`."""

from abc import ABC, abstractmethod
from functools import partial

from spanfold.access.keys import Keyring
from spanfold.config.intervals import INTERVALS
from spanfold.config.settings import Settings
from spanfold.ingest.facts import RecentFacts, WrittenFacts
from spanfold.ingest.recovery import OneOfSeveral, Recovery, SoleWriter
from spanfold.jobs.runner import Jobs
from spanfold.storage.engine.backup import discard_staged
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.embedded import EmbeddedDatabase
from spanfold.storage.engine.on_server import ServerDatabase
from spanfold.storage.engine.peers import Peers
from spanfold.storage.engine.removal import EmbeddedRemoval, Removal
from spanfold.storage.entities.editing import Entities
from spanfold.storage.entities.shared import SharedEntities
from spanfold.storage.records.intake import Intake


class Store(ABC):
    database: Database
    entities: Entities
    facts: WrittenFacts
    embedded: EmbeddedDatabase | None = None
    """The database, if its files are this process's to copy."""

    @abstractmethod
    def join(self, duties: list[str]) -> tuple[Jobs, Recovery, Removal]:
        """Call once the tables are up to date. Of the servers that have a duty, one does it."""

    @abstractmethod
    def start_upkeep(self, jobs: Jobs, keyring: Keyring, intake: Intake) -> None: ...


class InTheDataFolder(Store):
    def __init__(self, settings: Settings) -> None:
        self.database = self.embedded = EmbeddedDatabase(settings.data_dir)
        self.entities = Entities(self.database)
        self.facts = self._recent = RecentFacts(self.database)
        discard_staged(self.embedded)

    def join(self, duties: list[str]) -> tuple[Jobs, Recovery, Removal]:
        return (jobs := Jobs()), SoleWriter(self.database), EmbeddedRemoval(self.database, jobs.pause)

    def start_upkeep(self, jobs: Jobs, keyring: Keyring, intake: Intake) -> None:
        jobs.once("scan the stored traces", partial(self._recent.learn_the_store, jobs.pause))
        jobs.every(INTERVALS.save_position, "forget old facts", self._recent.trim)
        jobs.every(INTERVALS.check, "measure the disk", self.database.disk.measure)


class OnAServer(Store):
    def __init__(self, url: str) -> None:
        self.database = self._server = ServerDatabase(url)
        self.entities, self.facts = SharedEntities(self.database), WrittenFacts(self.database)

    def join(self, duties: list[str]) -> tuple[Jobs, Recovery, Removal]:
        self._peers = Peers(self.database, duties)
        jobs = Jobs(self._peers.leads)
        return jobs, OneOfSeveral(self.database, self._peers), Removal(self.database, jobs.pause)

    def start_upkeep(self, jobs: Jobs, keyring: Keyring, intake: Intake) -> None:
        keyring.follow_the_others()
        jobs.every(INTERVALS.fresh / 3, "read the others' changes", keyring.follow_the_others)
        jobs.every(INTERVALS.fresh / 3, "follow the others' purges", intake.follow_the_others)
        jobs.every(INTERVALS.heartbeat, "follow the ClickHouse server", self._server.follow_the_server)
        jobs.every(INTERVALS.heartbeat, "tell the others that this server is alive", self._peers.beat)


def open_store(settings: Settings) -> Store:
    url = settings.clickhouse_url
    return OnAServer(url.get_secret_value()) if url else InTheDataFolder(settings)
