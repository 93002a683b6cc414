"""Joins the features to one store, and starts their background work."""

from contextlib import ExitStack, closing, suppress
from functools import partial

from spanfold.access.credentials import Credentials
from spanfold.access.keys import Keyring
from spanfold.access.seal import Seal
from spanfold.access.sign_ins import SignIns
from spanfold.catalog.experiments import Experiments
from spanfold.catalog.menus import Menus
from spanfold.catalog.prompts import Prompts
from spanfold.catalog.run_skills import RunSkills
from spanfold.catalog.served import Served
from spanfold.catalog.skills import Skills
from spanfold.config.destinations import Destination
from spanfold.config.intervals import INTERVALS
from spanfold.config.settings import Settings
from spanfold.errors import UnavailableError
from spanfold.evaluation.annotations import Annotations
from spanfold.evaluation.evaluations import Evaluations
from spanfold.exporter.forwarder import Forwarder
from spanfold.exporter.requests import Requests
from spanfold.exporter.runs import RunExport
from spanfold.features import Features
from spanfold.ingest.deleted import DeletedRuns
from spanfold.ingest.helpers import Helpers
from spanfold.ingest.pipeline import Pipeline
from spanfold.ingest.recovery import OneOfSeveral, SoleWriter
from spanfold.ingest.workers import Workers
from spanfold.jobs.runner import Jobs
from spanfold.manifests.compatibility import Compatibility
from spanfold.manifests.history import Manifests
from spanfold.metrics import Metrics
from spanfold.providers.playground import Playground
from spanfold.runs.agents import Agents
from spanfold.runs.backups import Backups
from spanfold.runs.breakdowns import Breakdowns
from spanfold.runs.browsing import Browsing
from spanfold.runs.cohorts import Cohorts
from spanfold.runs.deletion import PURGE, Deletion
from spanfold.runs.details import Details
from spanfold.runs.erasure import Erasure
from spanfold.runs.explain.explainer import Explainer
from spanfold.runs.failures import Failures
from spanfold.runs.finding import Finding
from spanfold.runs.reading import Runs
from spanfold.runs.remapping import Remapping
from spanfold.runs.repair import Repair
from spanfold.runs.sessions import Sessions
from spanfold.runs.sources import Sources
from spanfold.runs.sums import Sums
from spanfold.runs.transcripts import Transcripts
from spanfold.runs.uploads import Uploads
from spanfold.server.runtime import return_free_memory
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.disk import Disk
from spanfold.storage.engine.members import Members
from spanfold.storage.engine.removal import Removal
from spanfold.storage.entities.editing import Entities
from spanfold.storage.records.deletions import Deletions
from spanfold.storage.records.table import RecordStore
from spanfold.storage.runs.breakdown import BreakdownStore
from spanfold.storage.runs.browsing import BrowsingStore
from spanfold.storage.runs.failures import FailureStore
from spanfold.storage.runs.sources import SourceStore
from spanfold.storage.runs.table import RunStore
from spanfold.storage.runs.totals import TotalsStore

_SLOW_CHECK_SECONDS = 60
_TRIM_SECONDS = 15
# A small store is whole again before it serves. A large one goes on with its repair in the background.
_WAIT_FOR_REPAIR_SECONDS = 20


def start_features(
    running: ExitStack,
    settings: Settings,
    database: Database,
    workers: Workers,
    first_secret: str,
    destinations: list[Destination],
) -> Features:
    """Closing `running` stops the jobs, then the pipeline, and then what those use."""
    entities, records, metrics = Entities(database), RecordStore(database), Metrics()
    disk = running.enter_context(closing(Disk(database)))
    deleted, served = DeletedRuns(Deletions(database)), Served(entities)
    requests = running.enter_context(closing(Requests(records)))
    members = (
        Members(database, [PURGE, *(each.task for each in destinations)]) if database.is_shared else None
    )
    jobs = Jobs(members.leads) if members else Jobs()
    forwarders = [
        running.enter_context(
            closing(Forwarder(each, destinations, database, requests, deleted, jobs, metrics))
        )
        for each in destinations
    ]
    recovery = OneOfSeveral(database, members) if members else SoleWriter(database)
    pipeline = Pipeline(database, workers, metrics, served.known_skills, recovery, disk, deleted)
    running.callback(pipeline.stop)
    running.callback(jobs.stop)

    keyring, seal = Keyring(entities, first_secret), Seal(first_secret)
    credentials = Credentials(entities, keyring, seal)
    prompts, experiments, manifests = Prompts(entities, served), Experiments(entities), Manifests(entities)
    compat, totals = Compatibility(manifests, RunStore(database)), TotalsStore(database)
    run_skills, helpers = RunSkills(entities), running.enter_context(closing(Helpers()))
    runs = Runs(database, compat, run_skills)
    details = Details(database, runs, run_skills, helpers)
    removal = Removal(database, disk, jobs.pause)
    deletion = Deletion(database, entities, pipeline, removal, [credentials.purge])
    repair = Repair(database, pipeline.refolder, deletion, removal, partial(jobs.holds, PURGE))
    remapping = Remapping(database, workers, pipeline, deletion)

    def problems() -> list[str]:
        held = [problem for forwarder in forwarders for problem in forwarder.problems()]
        return [problem for problem in (disk.problem, repair.problem, *held) if problem]

    features = Features(
        pipeline=pipeline,
        keyring=keyring,
        sign_ins=SignIns(keyring, seal, first_secret),
        credentials=credentials,
        served=served,
        prompts=prompts,
        skills=Skills(entities, served),
        experiments=experiments,
        menus=Menus(entities, served, prompts, experiments),
        manifests=manifests,
        compat=compat,
        runs=runs,
        details=details,
        finding=Finding(database, runs, helpers),
        transcripts=Transcripts(runs),
        browsing=Browsing(runs, BrowsingStore(database)),
        sessions=Sessions(runs, totals),
        sums=Sums(runs, totals, served),
        breakdowns=Breakdowns(runs, BreakdownStore(database), remapping),
        failures=Failures(runs, FailureStore(database), remapping),
        explainer=Explainer(database, runs, remapping),
        erasure=Erasure(deletion, remapping, workers),
        cohorts=Cohorts(runs, totals, experiments),
        agents=Agents(totals, manifests, served),
        sources=Sources(SourceStore(database), pipeline.sources),
        deletion=deletion,
        repair=repair,
        remapping=remapping,
        backups=Backups(database, disk, deletion),
        evaluations=Evaluations(runs, compat, pipeline),
        annotations=Annotations(runs, pipeline),
        uploads=Uploads(runs, pipeline, seal),
        export=RunExport(runs, details, requests),
        playground=Playground(credentials, settings.model_urls),
        problems=problems,
    )
    metrics.disk_full.set_function(lambda: disk.problem is not None)
    metrics.damaged_parts.set_function(lambda: len(repair.damaged))
    metrics.remap_left.set_function(lambda: features.remapping.share_left)
    if members:
        _keep_in_step(jobs, database, members, keyring)
    else:
        jobs.once("scan the stored traces", partial(pipeline.refolder.learn_the_store, jobs.pause))
        jobs.every(INTERVALS.check, "measure the disk", disk.measure)
    for forwarder in forwarders:
        forwarder.start()
    _start_upkeep(jobs, features, settings.purge_hours)
    return features


def _keep_in_step(jobs: Jobs, database: Database, members: Members, keyring: Keyring) -> None:
    keyring.follow_the_others()
    jobs.every(INTERVALS.fresh / 3, "read the others' changes", keyring.follow_the_others)
    jobs.every(INTERVALS.heartbeat, "follow the ClickHouse server", database.follow_the_server)
    jobs.every(INTERVALS.heartbeat, "tell the others that this server is alive", members.beat)


def _start_upkeep(jobs: Jobs, features: Features, purge_hours: float) -> None:
    deletion, repair = features.deletion, features.repair
    # A failure here, such as on a full disk, must not keep the store shut. The job tries again.
    with suppress(UnavailableError):
        deletion.finish_deleting()
    jobs.every(INTERVALS.check, "finish deleting", deletion.finish_deleting)
    purge = partial(deletion.purge_if_due, purge_hours)
    jobs.every(min(_SLOW_CHECK_SECONDS, purge_hours * 3600), "purge", purge, PURGE)
    jobs.every(INTERVALS.save_position, "save what senders have sent", features.pipeline.sources.save)
    remap = partial(features.remapping.follow_an_upgrade, partial(jobs.holds, PURGE), jobs.pause)
    jobs.every(INTERVALS.check, "map stored runs again", remap, at_once=True)
    jobs.every(_TRIM_SECONDS, "return free memory", return_free_memory)
    jobs.every(_SLOW_CHECK_SECONDS, "repair the list", repair.run, at_once=not repair.is_done.is_set())
    repair.is_done.wait(_WAIT_FOR_REPAIR_SECONDS)
