"""The list's filters as an SQL condition. Every value is bound."""

from typing import Any, NamedTuple

from clickhouse_connect.driver import Client

from spanfold.model.manifest import CompatFilter
from spanfold.model.query import RunFilters
from spanfold.model.record import to_micros
from spanfold.model.schema import one_spelling
from spanfold.storage.run_compat import compat_condition
from spanfold.storage.run_rows import child_outcome, skill_step
from spanfold.storage.run_search import with_search

_FIXTURE_NAMES = "^(__|live-|cuj|soak-)"


class Selection(NamedTuple):
    workspace: str
    filters: RunFilters
    compat: CompatFilter | None = None
    """The filters' `target_manifest_id` and `compat_status`, with the manifests looked up."""
    without_trials: bool = False


def selected(client: Client, selection: Selection) -> tuple[str, dict[str, Any]]:
    condition, values = _plain_filters(selection.workspace, selection.filters)
    if selection.without_trials:
        condition += " AND source_type != 'evaluation'"
    if selection.compat:
        compat, compat_values = compat_condition(selection.compat)
        condition, values = f"{condition} AND {compat}", values | compat_values
    search = selection.filters.search
    return with_search(client, search, condition, values) if search else (condition, values)


def _plain_filters(workspace: str, query: RunFilters) -> tuple[str, dict[str, Any]]:
    has_verdict = {"evaluated": True, "unevaluated": False}.get(query.eval_verdict or "")
    child_name, child_status = query.child_agent_name, query.child_status
    started_from, started_to = query.started_at_from, query.started_at_to
    hide_fixtures = not (
        query.include_fixtures or query.agent_name or query.tool_name or query.skill_name or child_name
    )
    # Each filter: its condition, with @ for the value; the value's type; and the value, if it was given.
    filters: list[tuple[str, str, Any]] = [
        ("workspace = @", "String", workspace),
        ("is_run = @", "Bool", None if query.include_non_runs else True),
        ("status = @", "String", query.status),
        ("agent_name = @", "String", query.agent_name),
        ("source_type = @", "String", query.source_type),
        ("manifest_id = @", "String", one_spelling(query.manifest_id)),
        ("session_id = @", "String", query.session_id),
        ("has(model_names, @)", "String", query.model_name),
        ("has(tool_names, @)", "String", query.tool_name),
        (
            "has(child_outcomes, @)",
            "String",
            (child_status or child_name) and child_outcome(child_status, child_name),
        ),
        ("prompt_version = @", "UInt64", query.prompt_version),
        ("prompt_is_fallback = @", "Bool", query.prompt_source and True),
        ("(span_count > 0) = @", "Bool", query.has_spans),
        ("(llm_call_count > 0) = @", "Bool", query.has_llm_calls),
        ("started_us >= @", "Int64", started_from and to_micros(started_from)),
        ("started_us <= @", "Int64", started_to and to_micros(started_to)),
        ("(eval_verdict != '') = @", "Bool", has_verdict),
        ("eval_verdict = @", "String", query.eval_verdict if has_verdict is None else None),
        ("eval_outcome = @", "String", query.eval_outcome),
        ("has(skill_steps, @)", "String", query.skill_name and skill_step("active", query.skill_name)),
        ("experiment_id = @", "String", query.experiment),
        ("experiment_arm = @", "String", query.experiment_arm),
        ("NOT match(agent_name, @)", "String", _FIXTURE_NAMES if hide_fixtures else None),
    ]
    conditions, values = [], {}
    for index, (condition, value_type, value) in enumerate(filters):
        # An empty value is what a form sends for a field that was left blank.
        if value is not None and value != "":
            conditions.append(condition.replace("@", f"{{filter{index}:{value_type}}}"))
            values[f"filter{index}"] = value
    return " AND ".join(conditions), values
