"""The services, wired to one store."""

from spanfold.ingest.decoders import Decoders
from spanfold.ingest.pipeline import Pipeline
from spanfold.metrics import Metrics
from spanfold.services.agents import Agents
from spanfold.services.catalog import Catalog
from spanfold.services.compat import Compatibility
from spanfold.services.evaluations import Evaluations
from spanfold.services.experiments import Experiments
from spanfold.services.keys import Keyring
from spanfold.services.manifests import Manifests
from spanfold.services.prompts import Prompts
from spanfold.services.runs import Runs
from spanfold.services.skills import Skills
from spanfold.storage.database import Database
from spanfold.storage.journal import Journal
from spanfold.storage.records import RecordStore
from spanfold.storage.run_totals import RunTotalsStore
from spanfold.storage.runs import RunStore


class Services:
    def __init__(self, database: Database, decoders: Decoders, first_secret: str) -> None:
        """Starts the pipeline, which the caller must stop."""
        journal, records, runs = Journal(database), RecordStore(database), RunStore(database)
        self.keyring = Keyring(journal, first_secret)
        self.catalog = catalog = Catalog(journal)
        self.prompts, self.skills, self.experiments = Prompts(catalog), Skills(catalog), Experiments(catalog)
        self.pipeline = pipeline = Pipeline(database, decoders, Metrics(), catalog.known_skills)
        self.totals = RunTotalsStore(database)
        self.manifests = Manifests(journal)
        self.compat = Compatibility(self.manifests, runs)
        self.runs = Runs(records, runs, self.totals, self.compat, catalog)
        self.agents = Agents(self.totals, self.manifests, catalog)
        self.evaluations = Evaluations(self.runs, records, self.compat, pipeline)
