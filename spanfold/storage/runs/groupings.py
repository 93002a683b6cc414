"""The fields of a breakdown in SQL. Each is text there, and empty where there is no value."""

from collections.abc import Iterable
from typing import Any

from spanfold.model.filters import RunFilters
from spanfold.model.groupings import METADATA, Clause, Grouping, Unit
from spanfold.model.trace import FIELD_FILTERS

_JOINED = "arrayStringConcat(arraySort(arrayDistinct({})), ', ')"
_OF_A_RUN = {
    "prompt_version": "if(prompt_version = 0, '', toString(prompt_version))",
    "skill_name": _JOINED.format(
        "arrayMap(step -> substring(step, 8), arrayFilter(step -> startsWith(step, 'active:'), skill_steps))"
    ),
    "eval_verdict": "eval_verdict",
    "service_name": _JOINED.format("arrayFilter(notEmpty, source_services)"),
    "status": "toString(status)",
    "trace_id": "toString(id)",
    "tag": "arrayJoin(if(empty(tags), [''], tags))",
}
_BY_MATCH = {"equals": "{}", "has": _JOINED, "is_set": "if({} > 0, 'true', 'false')"}


def bind(values: dict[str, Any], value: Any, kind: str = "String") -> str:
    """Adds the value to `values`, and returns its placeholder."""
    values[name := f"bound{len(values)}"] = value
    return f"{{{name}:{kind}}}"


def key_of(grouping: Grouping, values: dict[str, Any]) -> str:
    """A step's field is named `step_FIELD`, which the query has to provide."""
    unit, field = grouping
    if unit != "runs":
        return f"step_{field}"
    if field.startswith(METADATA):
        start = bind(values, f"{field.removeprefix(METADATA)}=")
        return f"substring(arrayFirst(pair -> startsWith(pair, {start}), metadata), length({start}) + 1)"
    return _OF_A_RUN.get(field) or _BY_MATCH[FIELD_FILTERS[field].match].format(FIELD_FILTERS[field].column)


def all_hold(clauses: Iterable[Clause], values: dict[str, Any]) -> str:
    return " AND ".join(_holds(clause, values) for clause in clauses) or "true"


def runs_where(clauses: list[Clause], values: dict[str, Any]) -> str:
    """The clauses about calls must all hold for one call, and those about tools for one tool step."""
    conditions = [all_hold((each for each in clauses if each.grouping.unit == "runs"), values)]
    for unit in ("calls", "tools"):
        if own := [each for each in clauses if each.grouping.unit == unit]:
            fields = sorted({each.grouping.field for each in own})
            names, lists = (
                ", ".join(f"{start}{field}" for field in fields) for start in ("step_", f"{unit}.")
            )
            conditions.append(f"arrayExists(({names}) -> {all_hold(own, values)}, {lists})")
    return " AND ".join(conditions)


def each_step(
    lists: str, fields: Iterable[str], condition: str, columns: Iterable[str] = (), **computed: str
) -> str:
    """What follows FROM, for a row a step. It has `step_FIELD` for these fields, and its run's `columns`."""
    names = {name: f"{lists}.{name}" for name in fields} | computed
    read = ", ".join([*columns, *(f"{source} AS all_{name}" for name, source in names.items())])
    joined = ", ".join(f"all_{name} AS step_{name}" for name in names)
    return f"(SELECT {read} FROM runs FINAL WHERE {condition}) ARRAY JOIN {joined}"


def narrowing(filters: RunFilters, unit: Unit, values: dict[str, Any]) -> str:
    """The filters that are about this kind of step choose among a run's steps too."""
    clauses = [each for each in map(Clause.read, filters.where) if each.grouping.unit == unit]
    name = "model_name" if unit == "calls" else "tool_name"
    among = f" AND step_{name} IN {bind(values, filters[name], 'Array(String)')}" if filters[name] else ""
    return all_hold(clauses, values) + among


def _holds(clause: Clause, values: dict[str, Any]) -> str:
    if clause.grouping.overlaps:
        condition = f"has(tags, {bind(values, clause.value)})" if clause.value else "empty(tags)"
    else:
        condition = f"{key_of(clause.grouping, values)} = {bind(values, clause.value)}"
    return f"NOT ({condition})" if clause.is_negated else condition
