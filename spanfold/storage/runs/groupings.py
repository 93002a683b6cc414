"""The fields of a breakdown in SQL. Each is text there, and empty where there is no value."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from spanfold.model.filters import RunFilters
from spanfold.model.groupings import METADATA, OF_A_SCORE, SCORE, Clause, Grouping, Unit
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


class ScoreColumns(NamedTuple):
    """SQL for what a run's scores of one name say together. One that failed makes the outcome `fail`."""

    is_there: str
    labels: str
    outcome: str
    value: str
    """It is their mean, and null if none has a value."""

    @property
    def value_text(self) -> str:
        return f"ifNull(toString(round({self.value}, 6)), '')"


def score_columns(field: str, values: dict[str, Any]) -> ScoreColumns:
    """`field` is such as `score.NAME`."""
    name = bind(values, field.partition(".")[2])

    def those(column: str, condition: str) -> str:
        return f"arrayFilter((each, own) -> own = {name} AND {condition}, scores.{column}, scores.name)"

    failed, passed = (
        f"notEmpty({those('passed', f'ifNull(each = {flag}, 0)')})" for flag in ("false", "true")
    )
    return ScoreColumns(
        f"has(scores.name, {name})",
        f"arrayMap(toString, {those('label', 'notEmpty(each)')})",
        f"multiIf({failed}, 'fail', {passed}, 'pass', '')",
        f"arrayReduce('avgOrNull', {those('value', 'true')})",
    )


def key_of(grouping: Grouping, values: dict[str, Any]) -> str:
    """A step's field is named `step_FIELD`, which the query has to provide."""
    unit, field = grouping
    if unit != "runs":
        return f"step_{field}"
    if field.startswith(OF_A_SCORE):
        score = score_columns(field, values)
        texts = {"score_outcome": [score.outcome], "score_value": [score.value_text]}
        parts = texts.get(field.partition(".")[0]) or [
            _JOINED.format(score.labels),
            score.outcome,
            score.value_text,
        ]
        return f"arrayFirst(notEmpty, [{', '.join(parts)}, if({score.is_there}, 'undecided', '')])"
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
    if clause.grouping.field.startswith(OF_A_SCORE) and clause.value:
        condition = _score_holds(clause, values)
    elif clause.grouping.overlaps:
        condition = f"has(tags, {bind(values, clause.value)})" if clause.value else "empty(tags)"
    else:
        condition = f"{key_of(clause.grouping, values)} = {bind(values, clause.value)}"
    return f"NOT ({condition})" if clause.is_negated else condition


def _score_holds(clause: Clause, values: dict[str, Any]) -> str:
    """A score is found by its outcome or its value too, even where its label stands for it in a breakdown."""
    score, wanted = score_columns(clause.grouping.field, values), bind(values, clause.value)
    compared = f"ifNull(round({score.value}, 9) {clause.sign} toFloat64OrNull({wanted}), 0)"
    if clause.sign != "=":
        return compared
    is_the_key = f"{key_of(clause.grouping, values)} = {wanted}"
    if not clause.grouping.field.startswith(SCORE):
        return is_the_key
    return f"({is_the_key} OR has({score.labels}, {wanted}) OR {score.outcome} = {wanted} OR {compared})"
