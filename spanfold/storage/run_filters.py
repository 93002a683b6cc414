"""A list query's filters, but for `search`, as an SQL condition. Every value is bound."""

from typing import Any

from spanfold.model.query import RunQuery
from spanfold.model.record import to_micros
from spanfold.storage.run_rows import child_outcome

_FIXTURE_NAMES = "^(__|live-|cuj|soak-)"


def run_condition(workspace: str, query: RunQuery) -> tuple[str, dict[str, Any]]:
    child_name, child_status = query.child_agent_name, query.child_status
    started_from, started_to = query.started_at_from, query.started_at_to
    hide_fixtures = not (query.include_fixtures or query.agent_name or query.tool_name or child_name)
    # Each filter: its condition, with @ for the value; the value's type; and the value, if it was given.
    filters: list[tuple[str, str, Any]] = [
        ("workspace = @", "String", workspace),
        ("is_run = @", "Bool", None if query.include_non_runs else True),
        ("status = @", "String", query.status),
        ("agent_name = @", "String", query.agent_name),
        ("source_type = @", "String", query.source_type),
        ("manifest_id = @", "String", query.manifest_id),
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
        ("NOT match(agent_name, @)", "String", _FIXTURE_NAMES if hide_fixtures else None),
    ]
    conditions, values = [], {}
    for index, (condition, value_type, value) in enumerate(filters):
        # An empty value is what a form sends for a field that was left blank.
        if value is not None and value != "":
            conditions.append(condition.replace("@", f"{{filter{index}:{value_type}}}"))
            values[f"filter{index}"] = value
    return " AND ".join(conditions), values
