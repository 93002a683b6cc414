"""All that users can do. An adapter parses a request, calls one of these, and presents the result."""

from collections.abc import Callable
from dataclasses import dataclass

from spanfold.access.credentials import Credentials
from spanfold.access.keys import Keyring
from spanfold.access.sign_ins import SignIns
from spanfold.alerts.alerts import Alerts
from spanfold.catalog.experiments import Experiments
from spanfold.catalog.mappings import StoredMappings
from spanfold.catalog.menus import Menus
from spanfold.catalog.prompts import Prompts
from spanfold.catalog.scales import Scales
from spanfold.catalog.served import Served
from spanfold.catalog.skills import Skills
from spanfold.evaluation.annotations import Annotations
from spanfold.evaluation.datasets.datasets import Datasets
from spanfold.evaluation.evaluations import Evaluations
from spanfold.evaluation.evaluators.grading import Grading
from spanfold.evaluation.evaluators.judge import Judge
from spanfold.evaluation.evaluators.kept_topics import KeptTopics
from spanfold.evaluation.evaluators.registry import Evaluators
from spanfold.evaluation.feedback import Feedback
from spanfold.evaluation.releases.comparisons import Comparisons
from spanfold.evaluation.releases.regression import RegressionChecks
from spanfold.evaluation.releases.replays import Replays
from spanfold.exporter.runs import RunExport
from spanfold.ingest.pipeline import Pipeline
from spanfold.insights.diffs import Diffs
from spanfold.insights.insights import Insighter
from spanfold.manifests.compatibility import Compatibility
from spanfold.manifests.history import Manifests
from spanfold.providers.playground import Playground
from spanfold.runs.agents import Agents
from spanfold.runs.backups import Backups
from spanfold.runs.breakdowns import Breakdowns
from spanfold.runs.browsing import Browsing
from spanfold.runs.cohorts import Cohorts
from spanfold.runs.deletion import Deletion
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
from spanfold.runs.sessions import Sessions
from spanfold.runs.sources import Sources
from spanfold.runs.span_search import SpanSearch
from spanfold.runs.sums import Sums
from spanfold.runs.transcripts import Transcripts
from spanfold.runs.uploads import Uploads


@dataclass(frozen=True, kw_only=True)
class Features:
    pipeline: Pipeline
    keyring: Keyring
    sign_ins: SignIns
    credentials: Credentials
    served: Served
    prompts: Prompts
    skills: Skills
    experiments: Experiments
    menus: Menus
    manifests: Manifests
    compat: Compatibility
    runs: Runs
    details: Details
    finding: Finding
    span_search: SpanSearch
    transcripts: Transcripts
    browsing: Browsing
    sessions: Sessions
    sums: Sums
    breakdowns: Breakdowns
    failures: Failures
    explainer: Explainer
    insighter: Insighter
    diffs: Diffs
    kept_topics: KeptTopics
    cohorts: Cohorts
    agents: Agents
    sources: Sources
    refusals: RefusalLog
    mappings: StoredMappings
    drafts: Drafts
    deletion: Deletion
    erasure: Erasure
    repair: Repair
    remapping: Remapping
    backups: Backups
    evaluations: Evaluations
    annotations: Annotations
    scales: Scales
    feedback: Feedback
    evaluators: Evaluators
    judge: Judge
    grading: Grading
    datasets: Datasets
    comparisons: Comparisons
    replays: Replays
    regression_checks: RegressionChecks
    alerts: Alerts
    uploads: Uploads
    export: RunExport
    playground: Playground
    problems: Callable[[], list[str]]
    """What is wrong just now, and needs the operator."""
