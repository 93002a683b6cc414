"""The list's filters as an SQL condition. Every value is bound."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import product
from typing import Any, NamedTuple

from clickhouse_connect.driver import Client
from more_itertools import map_reduce

from spanfold.model.compat import CompatFilter
from spanfold.model.fields import Filter
from spanfold.model.filters import RunFilters
from spanfold.model.groupings import Clause
from spanfold.model.marks import AUTHOR, FLAGGED
from spanfold.model.record import to_micros
from spanfold.model.trace import FIELD_FILTERS
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.compat import compat_condition
from spanfold.storage.runs.groupings import bind, runs_where
from spanfold.storage.runs.rows import child_outcome
from spanfold.storage.runs.search import with_search
from spanfold.storage.runs.text import with_text

FIXTURE_NAMES = "^(__|live-|cuj|soak-)"
_MATCHES = {"equals": "{} = @", "is_set": "({} > 0) = @", "at_least": "{} >= @", "at_most": "{} <= @"}
_TYPES = {str: "String", bool: "Bool", int: "Int64", float: "Float64"}

_Choice = tuple[str, Any]
"""A condition with @ for its value, and the value."""


class Selection(NamedTuple):
    workspace: str
    filters: RunFilters
    compat: CompatFilter | None = None
    """The filters' `target_manifest_id` and `compat_status`, with the manifests looked up."""


@contextmanager
def reading(database: Database, selection: Selection) -> Iterator[tuple[Client, str, dict[str, Any]]]:
    """A client, and the selection's condition with its values."""
    with client_for(database, selection.filters) as client:
        yield client, *selected(client, selection)


def client_for(database: Database, filters: RunFilters) -> AbstractContextManager[Client]:
    return database.reading_records(is_search=True) if filters.text else database.reading(filters.is_search)


def selected(client: Client, selection: Selection, within: str = "") -> tuple[str, dict[str, Any]]:
    """`within` is a condition that few runs meet. A search then reads only those."""
    condition, values = without_searches(selection)
    condition += f" AND {within}" if within else ""
    if texts := selection.filters.text:
        condition, values = with_text(client, selection.workspace, texts, condition, values, bool(within))
    search = selection.filters.search
    return with_search(client, search, condition, values) if search else (condition, values)


def without_searches(
    selection: Selection, values: dict[str, Any] | None = None
) -> tuple[str, dict[str, Any]]:
    """Adds to `values`, if the condition is to stand beside another."""
    conditions: list[str] = []
    values = {} if values is None else values
    for choices in filter(None, _filters(selection.workspace, selection.filters)):
        either = []
        for condition, value in choices:
            either.append(condition.replace("@", bind(values, value, _TYPES[type(value)])))
        conditions.append(f"({' OR '.join(either)})")
    if clauses := selection.filters.where:
        conditions.append(runs_where([*map(Clause.read, clauses)], values))
    if selection.compat:
        compat, compat_values = compat_condition(selection.compat)
        conditions.append(compat)
        values |= compat_values
    return " AND ".join(conditions), values


def _filters(workspace: str, query: RunFilters) -> Iterator[list[_Choice]]:
    """A run must meet one of the choices in each list. An empty list asks nothing."""
    yield [("workspace = @", workspace)]
    yield [] if query.include_non_runs else [("is_run = @", True)]
    for name, declared in FIELD_FILTERS.items():
        yield from (
            [_choice(declared, value) for value in values] for values in _alternatives(declared, query[name])
        )
    yield [("has(failures.group_id, reinterpretAsUInt64(unhex(@)))", group) for group in query.error_group]
    if query.child_status or query.child_agent_name:
        outcomes = product(query["child_status"] or [""], query.child_agent_name or [""])
        yield [("has(child_outcomes, @)", child_outcome(*outcome)) for outcome in outcomes]
    yield [("has(source_services, @)", name) for name in query.service_name]
    yield [("has(source_scopes, @)", name) for name in query.scope_name]
    yield [("prompt_is_fallback = @", True)] if query.prompt_source else []
    yield [("started_us >= @", to_micros(query.since))] if query.since else []
    yield [("started_us <= @", to_micros(query.until))] if query.until else []
    yield [("ended_us >= @", to_micros(min(query.ended_at_from)))] if query.ended_at_from else []
    yield [("ended_us <= @", to_micros(max(query.ended_at_to)))] if query.ended_at_to else []
    yield [
        ("NOT has(review_marks, @)", "any") if mark == "none" else ("has(review_marks, @)", mark)
        for mark in query.annotation
    ]
    yield [("has(review_marks, @)", AUTHOR + name) for name in query.annotated_by]
    yield [(f"has(review_marks, '{FLAGGED}') = @", is_flagged) for is_flagged in query.flagged]
    yield [
        ("(eval_verdict != '') = @", verdict == "evaluated")
        if verdict in ("evaluated", "unevaluated")
        else ("eval_verdict = @", verdict)
        for verdict in query.eval_verdict
    ]
    yield [("is_trial = @", False)] if query.hides_trials else []
    yield [("NOT match(agent_name, @)", FIXTURE_NAMES)] if query.hides_fixtures else []


def _alternatives(declared: Filter, values: list[Any]) -> list[list[Any]]:
    """One value of each list must hold."""
    if declared.match == "has_all":
        return [[value] for value in values]
    if declared.match == "has_pair":
        return list(map_reduce(values, lambda pair: pair.partition("=")[0]).values())
    return [values]


def _choice(declared: Filter, value: Any) -> _Choice:
    condition = _MATCHES.get(declared.match, "has({}, @)").format(declared.column)
    return condition, declared.prefix + value if declared.prefix else value
