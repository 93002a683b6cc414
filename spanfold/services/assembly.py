"""The services, wired to one store."""

from contextlib import ExitStack, closing, suppress
from functools import partial

from spanfold.config.destinations import Destination
from spanfold.errors import UnavailableError
from spanfold.exporter.forwarder import Forwarder
from spanfold.exporter.requests import Requests
from spanfold.ingest.decoders import Decoders
from spanfold.ingest.deleted import DeletedRuns
from spanfold.ingest.pipeline import Pipeline
from spanfold.jobs.runner import Jobs
from spanfold.metrics import Metrics
from spanfold.model.playground import Provider
from spanfold.services.agents import Agents
from spanfold.services.catalog import Catalog
from spanfold.services.compat import Compatibility
from spanfold.services.evaluations import Evaluations
from spanfold.services.experiments import Experiments
from spanfold.services.exporting import Exporting
from spanfold.services.keys import Keyring
from spanfold.services.manifests import Manifests
from spanfold.services.peers import Peers
from spanfold.services.playground import Playground
from spanfold.services.prompts import Prompts
from spanfold.services.remapping import Remapping
from spanfold.services.repair import Repair
from spanfold.services.runs import Runs
from spanfold.services.seal import Seal
from spanfold.services.sign_ins import SignIns
from spanfold.services.skills import Skills
from spanfold.services.upkeep import PURGE, Upkeep
from spanfold.storage.database import Database
from spanfold.storage.deletions import Deletions
from spanfold.storage.disk import Disk
from spanfold.storage.journal import FRESH_SECONDS, Journal
from spanfold.storage.members import HEARTBEAT_SECONDS, Members
from spanfold.storage.records import RecordStore
from spanfold.storage.removal import Removal
from spanfold.storage.run_totals import RunTotalsStore
from spanfold.storage.runs import RunStore
from spanfold.storage.whole_records import WholeRecords

_CHECK_SECONDS = 5
_SLOW_CHECK_SECONDS = 60
# A small store is whole again before it serves. A large one goes on with its repair in the background.
_WAIT_FOR_REPAIR_SECONDS = 20


class Services:
    def __init__(
        self,
        running: ExitStack,
        database: Database,
        decoders: Decoders,
        first_secret: str,
        destinations: list[Destination],
        purge_hours: float,
        model_urls: dict[Provider, str],
    ) -> None:
        """Starts the background work. Closing `running` stops it, in the reverse order."""
        journal, records, runs, metrics = (
            Journal(database),
            RecordStore(database),
            RunStore(database),
            Metrics(),
        )
        self.database = database
        self.keyring = Keyring(journal, first_secret)
        seal = Seal(first_secret)
        self.sign_ins = SignIns(self.keyring, seal, first_secret)
        self.playground = Playground(journal, self.keyring, seal, model_urls)
        self.catalog = catalog = Catalog(journal)
        self.disk = disk = running.enter_context(closing(Disk(database)))
        deleted = DeletedRuns(Deletions(database))
        requests = running.enter_context(closing(Requests(records)))
        duties = [PURGE, *(each.task for each in destinations)]
        members = Members(database, duties) if database.is_shared else None
        jobs = Jobs(members.leads) if members else Jobs()
        self.forwarders = [
            running.enter_context(
                closing(Forwarder(each, destinations, database, requests, deleted, jobs, metrics))
            )
            for each in destinations
        ]
        self.pipeline = pipeline = Pipeline(
            database, decoders, metrics, catalog.known_skills, members, disk, deleted
        )
        running.callback(pipeline.stop)
        running.callback(jobs.stop)

        self.prompts, self.skills, self.experiments = Prompts(catalog), Skills(catalog), Experiments(catalog)
        self.totals = RunTotalsStore(database)
        self.manifests = Manifests(journal)
        self.compat = Compatibility(self.manifests, runs)
        self.runs = Runs(records, runs, self.totals, self.compat, catalog)
        self.agents = Agents(self.totals, self.manifests, catalog)
        self.evaluations = Evaluations(self.runs, records, self.compat, pipeline)
        self.exporting = Exporting(self.runs, WholeRecords(database), requests)
        self.remapping = Remapping(database, decoders, pipeline.folder, disk)
        removal = Removal(database, disk, jobs.pause)
        self.upkeep = upkeep = Upkeep(database, journal, pipeline, removal, [self.playground.purge])
        self.repair = repair = Repair(database, pipeline.folder, upkeep, removal, partial(jobs.holds, PURGE))
        metrics.disk_full.set_function(lambda: disk.problem is not None)
        metrics.damaged_parts.set_function(lambda: len(repair.damaged))

        if members:
            jobs.every(
                FRESH_SECONDS / 3,
                "read the others' changes",
                Peers(journal, self.keyring, catalog).read_the_journal,
            )
            jobs.every(HEARTBEAT_SECONDS, "follow the ClickHouse server", database.follow_the_server)
            jobs.every(HEARTBEAT_SECONDS, "tell the others that this server is alive", members.beat)
        else:
            jobs.every(_CHECK_SECONDS, "measure the disk", disk.measure)
        # A failure here, such as on a full disk, must not keep the store shut. The job tries again.
        with suppress(UnavailableError):
            upkeep.finish_deleting()
        jobs.every(_CHECK_SECONDS, "finish deleting", upkeep.finish_deleting)
        jobs.every(
            min(_SLOW_CHECK_SECONDS, purge_hours * 3600),
            "purge",
            partial(upkeep.purge_if_due, purge_hours),
            PURGE,
        )
        jobs.every(_SLOW_CHECK_SECONDS, "repair the list", repair.run, at_once=not repair.is_done.is_set())
        for forwarder in self.forwarders:
            forwarder.start()
        repair.is_done.wait(_WAIT_FOR_REPAIR_SECONDS)

    def problems(self) -> list[str]:
        """What is wrong just now, and needs the operator."""
        held = [problem for forwarder in self.forwarders for problem in forwarder.problems()]
        return [problem for problem in (self.disk.problem, self.repair.problem, *held) if problem]
