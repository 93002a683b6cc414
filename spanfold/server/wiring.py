"""Joins the features to one store, and starts their background work."""

from contextlib import ExitStack, closing, suppress
from functools import partial

from spanfold.access.credentials import Credentials
from spanfold.access.keys import Keyring
from spanfold.access.seal import Seal
from spanfold.access.sign_ins import SignIns
from spanfold.alerts.alerts import Alerts
from spanfold.alerts.checking import Checking
from spanfold.alerts.forgetting import Forgetting
from spanfold.alerts.sending import Sending
from spanfold.alerts.watching import Watching
from spanfold.catalog.experiments import Experiments
from spanfold.catalog.mappings import StoredMappings
from spanfold.catalog.menus import Menus
from spanfold.catalog.prompts import Prompts
from spanfold.catalog.run_skills import RunSkills
from spanfold.catalog.scales import Scales
from spanfold.catalog.served import Served
from spanfold.catalog.skills import Skills
from spanfold.config.destinations import Destination
from spanfold.config.intervals import INTERVALS
from spanfold.config.recipients import read_recipients
from spanfold.config.settings import Settings
from spanfold.errors import UnavailableError
from spanfold.evaluation.annotations import Annotations
from spanfold.evaluation.datasets.datasets import Datasets
from spanfold.evaluation.datasets.masking import RowMasking
from spanfold.evaluation.evaluations import Evaluations
from spanfold.evaluation.evaluators.grading import Grading
from spanfold.evaluation.evaluators.judge import Judge
from spanfold.evaluation.evaluators.kept_topics import KeptTopics
from spanfold.evaluation.evaluators.registry import Evaluators
from spanfold.evaluation.evaluators.scoring import Scoring
from spanfold.evaluation.evaluators.shapes import EvalType
from spanfold.evaluation.feedback import Feedback
from spanfold.evaluation.releases.comparisons import Comparisons
from spanfold.evaluation.releases.regression import RegressionChecks
from spanfold.evaluation.releases.replays import Replays
from spanfold.exporter.forwarder import Forwarder
from spanfold.exporter.requests import Requests
from spanfold.exporter.runs import RunExport
from spanfold.features import Features
from spanfold.ingest.deleted import DeletedRuns
from spanfold.ingest.helpers import Helpers
from spanfold.ingest.pipeline import Pipeline
from spanfold.ingest.workers import Workers
from spanfold.insights.diffs import Diffs
from spanfold.insights.insights import Insighter
from spanfold.insights.stories import Stories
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
from spanfold.runs.drafting.drafts import Drafts
from spanfold.runs.erasure import Erasure
from spanfold.runs.explain.explainer import Explainer
from spanfold.runs.failures import Failures
from spanfold.runs.finding import Finding
from spanfold.runs.reading import Runs
from spanfold.runs.refusals import RefusalLog
from spanfold.runs.remapping import Remapping
from spanfold.runs.repair import Repair
from spanfold.runs.rescaling import Rescaling
from spanfold.runs.retraction import Retraction
from spanfold.runs.sessions import Sessions
from spanfold.runs.sources import Sources
from spanfold.runs.span_search import SpanSearch
from spanfold.runs.sums import Sums
from spanfold.runs.transcripts import Transcripts
from spanfold.runs.uploads import Uploads
from spanfold.server.runtime import return_free_memory
from spanfold.server.stores import Store
from spanfold.storage.engine.database import Database
from spanfold.storage.entities.editing import Entities
from spanfold.storage.records.deletions import Deletions
from spanfold.storage.records.table import RecordStore
from spanfold.storage.runs.activity import ActivityStore
from spanfold.storage.runs.breakdown import BreakdownStore
from spanfold.storage.runs.browsing import BrowsingStore
from spanfold.storage.runs.failures import FailureStore
from spanfold.storage.runs.sources import SourceStore
from spanfold.storage.runs.table import RunStore
from spanfold.storage.runs.totals import TotalsStore
from spanfold.storage.runs.values import ValueStore

_SLOW_CHECK_SECONDS = 60
_TRIM_SECONDS = 15
_EVALUATE, _SEND_ALERTS = "evaluate", "send alerts"
# A small store is whole again before it serves. A large one goes on with its repair in the background.
_WAIT_FOR_REPAIR_SECONDS = 20


def start_features(
    running: ExitStack,
    settings: Settings,
    store: Store,
    workers: Workers,
    first_secret: str,
    destinations: list[Destination],
    own_url: str,
) -> Features:
    """Closing `running` stops the jobs, then the pipeline, and then what those use."""
    database, entities, disk = store.database, store.entities, store.database.disk
    records, metrics = RecordStore(database), Metrics()
    deleted, served = DeletedRuns(Deletions(database)), Served(entities)
    mappings = StoredMappings(entities)
    requests = running.enter_context(closing(Requests(records, mappings.of)))
    recipients, scales = read_recipients(settings.alert_to), Scales(entities)
    duties = [
        PURGE,
        _EVALUATE,
        *([_SEND_ALERTS] if recipients else []),
        *(each.task for each in destinations),
    ]
    jobs, recovery, removal = store.join(duties)
    forwarders = [
        running.enter_context(
            closing(Forwarder(each, destinations, database, requests, deleted, jobs, metrics))
        )
        for each in destinations
    ]
    pipeline = Pipeline(
        database, workers, metrics, served.known_skills, scales.of, mappings, recovery, store.facts, deleted
    )
    running.callback(pipeline.stop)
    running.callback(jobs.stop)

    keyring, seal = Keyring(entities, first_secret), Seal(first_secret)
    credentials = Credentials(entities, keyring, seal)
    prompts, experiments, manifests = Prompts(entities, served), Experiments(entities), Manifests(entities)
    compat, totals = Compatibility(manifests, RunStore(database)), TotalsStore(database)
    run_skills, helpers = RunSkills(entities), running.enter_context(closing(Helpers()))
    runs = Runs(database, compat, run_skills, scales.of, mappings.of)
    details = Details(database, runs, run_skills, helpers)
    datasets = Datasets(database, entities, runs, pipeline.refolder)
    judge = Judge(entities, seal, settings.model_urls, workers, datasets)
    evaluators = Evaluators(database, entities, runs, judge, pipeline.refolder)
    stories = Stories(database, runs, helpers)
    insighter = Insighter(database, runs, stories, helpers)
    kept_topics = KeptTopics(entities, evaluators, insighter)
    grading = Grading(runs, evaluators, judge, pipeline, stories, kept_topics)
    public_url = str(settings.public_url or own_url).rstrip("/")
    sending = Sending(entities, recipients, public_url, settings.data_dir / "alerts")
    alerts = Alerts(entities, runs, sending)
    purges = [credentials.purge, judge.purge, datasets.purge, alerts.purge]
    forget = Forgetting(entities, ValueStore(database)).forget
    deletion = Deletion(database, entities, pipeline, removal, purges, forget)
    repair = Repair(database, pipeline.refolder, deletion, removal, partial(jobs.holds, PURGE))
    mask_rows = RowMasking(database, entities, workers, removal).mask
    remapping = Remapping(database, workers, pipeline, deletion, mask_rows, mappings)
    sources = Sources(SourceStore(database), pipeline.sources)

    breakdowns = Breakdowns(runs, BreakdownStore(database), remapping)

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
        span_search=SpanSearch(database, runs),
        transcripts=Transcripts(runs),
        browsing=Browsing(runs, BrowsingStore(database)),
        sessions=Sessions(runs, totals),
        sums=Sums(runs, totals, served),
        breakdowns=breakdowns,
        failures=Failures(runs, FailureStore(database), remapping),
        explainer=Explainer(database, runs, remapping),
        insighter=insighter,
        diffs=Diffs(database, runs, stories, helpers),
        kept_topics=kept_topics,
        erasure=Erasure(deletion, remapping, workers),
        cohorts=Cohorts(runs, totals, experiments),
        agents=Agents(totals, manifests, served),
        sources=sources,
        refusals=RefusalLog(database, keyring),
        mappings=mappings,
        drafts=Drafts(runs, sources, mappings, workers),
        deletion=deletion,
        repair=repair,
        remapping=remapping,
        backups=Backups(store.embedded, deletion),
        evaluations=Evaluations(runs, compat, pipeline),
        annotations=Annotations(runs, pipeline, datasets, entities, Retraction(database, pipeline)),
        scales=scales,
        feedback=Feedback(runs, pipeline),
        evaluators=evaluators,
        judge=judge,
        grading=grading,
        datasets=datasets,
        comparisons=Comparisons(
            database, runs, breakdowns, datasets, evaluators, scales.of, pipeline.refolder
        ),
        replays=Replays(entities, runs, grading),
        regression_checks=RegressionChecks(entities, runs, manifests, compat, pipeline.refolder),
        alerts=alerts,
        uploads=Uploads(runs, pipeline, seal),
        export=RunExport(runs, details, requests),
        playground=Playground(credentials, settings.model_urls),
        problems=problems,
    )
    metrics.disk_full.set_function(lambda: disk.problem is not None)
    metrics.damaged_parts.set_function(lambda: len(repair.damaged))
    metrics.remap_left.set_function(lambda: features.remapping.share_left)
    store.start_upkeep(jobs, keyring, pipeline.intake)
    for forwarder in forwarders:
        forwarder.start()
    _start_upkeep(jobs, features, settings.purge_hours)
    _start_evaluating(jobs, features, database, entities)
    jobs.every(INTERVALS.score, "send alerts", sending.send_what_is_due, _SEND_ALERTS)
    return features


def _start_evaluating(jobs: Jobs, features: Features, database: Database, entities: Entities) -> None:
    refolder, is_our_turn = features.pipeline.refolder, partial(jobs.holds, _EVALUATE)
    eval_types: tuple[EvalType, ...] = ("deterministic", "llm_judge")
    for eval_type, what in zip(eval_types, ("apply rules", "ask judges"), strict=True):
        scoring = Scoring(eval_type, database, entities, features.runs, features.grading, features.pipeline)
        jobs.every(INTERVALS.score, what, partial(scoring.work, is_our_turn, jobs.pause), _EVALUATE)
    rescale = partial(Rescaling(database, entities, refolder).follow, jobs.pause)
    jobs.every(INTERVALS.score, "apply a score's new definition", rescale, _EVALUATE)
    watching = Watching(features.breakdowns, features.failures)
    checking = Checking(entities, watching, ActivityStore(database), refolder)
    jobs.every(INTERVALS.score, "check alerts", checking.check_what_is_due, _EVALUATE)


def _start_upkeep(jobs: Jobs, features: Features, purge_hours: float) -> None:
    deletion, repair = features.deletion, features.repair
    # A failure here, such as on a full disk, must not keep the store shut. The job tries again.
    with suppress(UnavailableError):
        deletion.finish_deleting()
    jobs.every(INTERVALS.check, "finish deleting", deletion.finish_deleting)
    purge = partial(deletion.purge_if_due, purge_hours)
    jobs.every(min(_SLOW_CHECK_SECONDS, purge_hours * 3600), "purge", purge, PURGE)
    jobs.every(INTERVALS.save_position, "save what senders have sent", features.pipeline.sources.save)
    jobs.every(INTERVALS.save_position, "save the refused requests", features.refusals.save)
    remap = partial(features.remapping.follow_an_upgrade, partial(jobs.holds, PURGE), jobs.pause)
    jobs.every(INTERVALS.check, "map stored runs again", remap, at_once=True)
    apply = partial(features.remapping.follow_the_mappings, partial(jobs.holds, PURGE), jobs.pause)
    jobs.every(INTERVALS.fold, "apply changed mappings", apply)
    jobs.every(_TRIM_SECONDS, "return free memory", return_free_memory)
    jobs.every(_SLOW_CHECK_SECONDS, "repair the list", repair.run, at_once=not repair.is_done.is_set())
    repair.is_done.wait(_WAIT_FOR_REPAIR_SECONDS)
