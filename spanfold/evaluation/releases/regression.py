"""The SDK's regression check: which of an agent's recent runs a new manifest would break."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args
from uuid import uuid4

from pydantic import Field

from spanfold.errors import NotFoundError
from spanfold.ingest.refolder import Refolder
from spanfold.manifests.compatibility import Compatibility, Forecast
from spanfold.manifests.history import Manifests
from spanfold.manifests.shapes import Manifest
from spanfold.model.compat import Change
from spanfold.model.filters import RunFilters
from spanfold.model.query import Paging, RunQuery
from spanfold.model.record import to_micros
from spanfold.model.schema import AgentName, Body, Name, documented
from spanfold.runs.reading import Runs
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.entities.table import Entity

Severity = Literal["low", "medium", "high"]
RiskVerdict = Literal["first_run", "no_change", "unverified", "low_risk", "medium_risk", "high_risk"]
_SEVERITIES: tuple[Severity, ...] = get_args(Severity)
_EFFECTS = {"low": "are touched with low risk", "medium": "may behave differently", "high": "would break"}
_RISKS: dict[Severity, RiskVerdict] = {"low": "low_risk", "medium": "medium_risk", "high": "high_risk"}


class NewRegressionCheck(Body):
    agent_name: AgentName
    candidate_manifest_id: Name
    baseline_manifest_id: Name | None = None
    """By default the manifest of the agent's latest run, trials aside."""
    trace_window_days: int = Field(30, ge=1, le=36_500)
    pr_context: dict[Name, Name | int | None] | None = Field(None, max_length=20)
    source: Name | None = None


@documented
@dataclass(slots=True, kw_only=True)
class RegressionCheck:
    id: str | None
    """Null for a dry run, which is not kept."""
    agent_name: str
    verdict: RiskVerdict = "first_run"
    """`unverified` means that something changed, and that there are no runs to measure it against."""
    verdict_message: str = "This is the agent's first manifest, so there is nothing to compare it with."
    structural_severity: Severity | None = None
    """Of the worst change, whatever the runs."""
    high_risk_count: int = 0
    medium_risk_count: int = 0
    low_risk_count: int = 0
    total_traces_analyzed: int = 0
    diff_summary: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    baseline_manifest_id: str | None = None
    baseline_manifest_label: str | None = None
    candidate_manifest_id: str
    candidate_manifest_label: str
    pr_context: dict[str, Any] | None
    source: str | None
    created_at: datetime
    status: Literal["completed"] = "completed"


# By the agent and its id, and its agent by its id.
_CHECK, _AGENT = Entity("regression check", RegressionCheck), Entity("regression check's agent", str)


class RegressionChecks:
    def __init__(
        self, entities: Entities, runs: Runs, manifests: Manifests, compat: Compatibility, refolder: Refolder
    ) -> None:
        self._entities = entities
        self._runs = runs
        self._manifests = manifests
        self._compat = compat
        self._refolder = refolder

    def run(self, workspace: str, new: NewRegressionCheck, is_dry: bool) -> RegressionCheck:
        candidate, now = self._own(workspace, new.agent_name, new.candidate_manifest_id), datetime.now(UTC)
        check = RegressionCheck(
            id=None if is_dry else str(uuid4()),
            agent_name=new.agent_name,
            candidate_manifest_id=candidate.id,
            candidate_manifest_label=candidate.version_label,
            pr_context=new.pr_context,
            source=new.source,
            created_at=now,
        )
        self._refolder.catch_up()
        filters = RunFilters.given(agent_name=new.agent_name, include_trials=False)
        stated = (
            new.baseline_manifest_id and self._own(workspace, new.agent_name, new.baseline_manifest_id).id
        )
        recent = filters.but(started_at_from=now - timedelta(days=new.trace_window_days))
        if forecast := self._compat.forecast(
            workspace, candidate, stated or self._in_use(workspace, filters), recent
        ):
            _add_findings(check, forecast)

        def keep(edit: Edit) -> None:
            if check.id:
                edit.put(_CHECK, check.id, check, check.agent_name, to_micros(now))
                edit.put(_AGENT, check.id, check.agent_name)

        self._entities.edit(workspace, keep)
        return check

    def get(self, workspace: str, check_id: str) -> RegressionCheck:
        agent_name = self._entities.get(_AGENT, workspace, check_id)
        if not agent_name or not (check := self._entities.get(_CHECK, workspace, check_id, agent_name)):
            raise NotFoundError("no such regression check")
        return check

    def page(
        self, workspace: str, agent_name: str | None, paging: Paging
    ) -> tuple[list[RegressionCheck], int]:
        return self._entities.page(_CHECK, workspace, agent_name or None, paging)

    def _own(self, workspace: str, agent_name: str, manifest_id: str) -> Manifest:
        if (manifest := self._manifests.get(workspace, manifest_id)).agent_name != agent_name:
            raise NotFoundError("this agent has no such manifest")
        return manifest

    def _in_use(self, workspace: str, filters: RunFilters) -> str | None:
        """The manifest before the candidate may be another branch's, which has never run."""
        latest = self._runs.page(workspace, RunQuery(**dict(filters), limit=1)).traces
        return next((each.source_manifest_id for each in self._compat.of(workspace, latest) if each), None)


def _severity(change: Change) -> Severity:
    if change.decision == "keep":
        return "low"
    return "high" if change.is_tool or change.decision != "replay" else "medium"


def _worst(changes: list[Change]) -> Severity | None:
    return max(map(_severity, changes), key=_SEVERITIES.index, default=None)


def _add_findings(check: RegressionCheck, forecast: Forecast) -> None:
    counts: Counter[Severity | None] = Counter()
    for felt, count in forecast.felt:
        counts[_worst(felt)] += count
    check.baseline_manifest_id, check.baseline_manifest_label = (
        forecast.baseline.id,
        forecast.baseline.version_label,
    )
    check.low_risk_count, check.medium_risk_count, check.high_risk_count = (
        counts[each] for each in _SEVERITIES
    )
    check.total_traces_analyzed, check.structural_severity = counts.total(), _worst(forecast.changes)
    check.diff_summary["changes"] = [
        {
            "type": "tool_changed" if change.is_tool else change.component,
            "name": "; ".join(change.details),
            "severity": _severity(change),
            "affected_trace_count": sum(count for felt, count in forecast.felt if change in felt),
        }
        for change in sorted(forecast.changes, key=lambda change: -_SEVERITIES.index(_severity(change)))
    ]
    worst = _worst([change for felt, _ in forecast.felt for change in felt]) or "low"
    if not forecast.changes:
        check.verdict, check.verdict_message = (
            "no_change",
            f"Nothing that {forecast.baseline.version_label} had has changed.",
        )
    elif not counts:
        check.verdict, check.verdict_message = (
            "unverified",
            "The manifest has changed, and there are no recent runs to measure that against.",
        )
    else:
        check.verdict, check.verdict_message = (
            _RISKS[worst],
            f"{counts[worst]:,} of {counts.total():,} runs {_EFFECTS[worst]}.",
        )
