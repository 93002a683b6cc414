"""The services, wired to one store."""

from spanfold.ingest.pipeline import Pipeline
from spanfold.services.agents import Agents
from spanfold.services.compat import Compatibility
from spanfold.services.evaluations import Evaluations
from spanfold.services.keys import Keyring
from spanfold.services.manifests import Manifests
from spanfold.services.runs import Runs
from spanfold.storage.database import Database
from spanfold.storage.journal import Journal
from spanfold.storage.records import RecordStore
from spanfold.storage.run_totals import RunTotalsStore
from spanfold.storage.runs import RunStore


class Services:
    def __init__(self, database: Database, pipeline: Pipeline, first_secret: str) -> None:
        journal, records, runs = Journal(database), RecordStore(database), RunStore(database)
        self.pipeline = pipeline
        self.keyring = Keyring(journal, first_secret)
        self.totals = RunTotalsStore(database)
        self.manifests = Manifests(journal)
        self.compat = Compatibility(self.manifests, runs)
        self.runs = Runs(records, runs, self.totals, self.compat)
        self.agents = Agents(self.totals, self.manifests)
        self.evaluations = Evaluations(self.runs, records, self.compat, pipeline)
