"""The services, wired to one store."""

from contextlib import ExitStack, closing

from spanfold.config.destinations import Destination
from spanfold.exporter.forwarder import Forwarder
from spanfold.exporter.requests import Requests
from spanfold.ingest.decoders import Decoders
from spanfold.ingest.pipeline import Pipeline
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
from spanfold.services.runs import Runs
from spanfold.services.seal import Seal
from spanfold.services.sign_ins import SignIns
from spanfold.services.skills import Skills
from spanfold.services.upkeep import PURGE, Upkeep
from spanfold.storage.database import Database
from spanfold.storage.journal import Journal
from spanfold.storage.members import Members
from spanfold.storage.records import RecordStore
from spanfold.storage.run_totals import RunTotalsStore
from spanfold.storage.runs import RunStore
from spanfold.storage.whole_records import WholeRecords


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
        self.playground = Playground(journal, seal, model_urls)
        self.catalog = catalog = Catalog(journal)
        requests = running.enter_context(closing(Requests()))
        forwarders = [Forwarder(destination, database, requests, metrics) for destination in destinations]
        members = (
            Members(database, [PURGE, *(each.task for each in destinations)]) if database.is_shared else None
        )
        self.pipeline = pipeline = Pipeline(database, decoders, metrics, catalog.known_skills, members)
        running.callback(pipeline.stop)
        if members:
            running.callback(Peers(database, members, journal, self.keyring, catalog).stop)

        self.prompts, self.skills, self.experiments = Prompts(catalog), Skills(catalog), Experiments(catalog)
        self.totals = RunTotalsStore(database)
        self.manifests = Manifests(journal)
        self.compat = Compatibility(self.manifests, runs)
        self.runs = Runs(records, runs, self.totals, self.compat, catalog)
        self.agents = Agents(self.totals, self.manifests, catalog)
        self.evaluations = Evaluations(self.runs, records, self.compat, pipeline)
        self.exporting = Exporting(self.runs, WholeRecords(database), requests)
        self.remapping = Remapping(database, decoders, pipeline.folder)
        self.upkeep = Upkeep(database, journal, pipeline)

        is_our_turn = members.leads if members else _always
        self.upkeep.start(purge_hours, is_our_turn)
        running.callback(self.upkeep.stop)
        for forwarder in forwarders:
            forwarder.start(is_our_turn)
            running.callback(forwarder.stop)


def _always(duty: str) -> bool:
    return True
