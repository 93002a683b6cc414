"""The failures in the rows of runs, by group."""

from typing import Any, NamedTuple

from clickhouse_connect.driver.client import Client
from more_itertools import map_reduce

from spanfold.errors import TooLargeError
from spanfold.model.breakdown import MAX_ROWS, IntervalName
from spanfold.model.failures import FailureQuery, TrendPoint
from spanfold.model.record import from_micros
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.calendar import Calendar, interval_for
from spanfold.storage.runs.filters import Selection, reading
from spanfold.storage.runs.groupings import bind, each_step

_HAS_FAILURES = "notEmpty(failures.group_id)"
_ORDER = {"count": "times", "user_count": "users", "first_seen": "first.1", "last_seen": "last.1"}
_MOST_POINTS = 90


class GroupRows(NamedTuple):
    groups: list[dict[str, Any]]
    total: int
    failure_count: int
    calendar: Calendar


class FailureStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def groups(self, selection: Selection, query: FailureQuery) -> GroupRows:
        with reading(self._database, selection) as (client, condition, values):
            condition += f" AND {_HAS_FAILURES}"
            chosen = bind(values, query.error_group, "Array(String)")
            among = (
                f"lower(hex(reinterpretAsFixedString(step_group_id))) IN {chosen}"
                if query.error_group
                else "true"
            )
            of_the_run = ("started_us", "release", "user_id", "id")
            described = ("step_type", "step", "exception_type", "pattern")
            fields = ("group_id", "times", "example", *described)
            rows = client.query(
                "SELECT step_group_id AS group_id, sum(step_times) AS times, count() AS runs, "
                "uniqExactIf(sipHash64(user_id), notEmpty(user_id)) AS users, "
                "min((started_us, toString(release), id)) AS first, "
                "max((started_us, toString(release), id, step_example)) AS last, "
                f"{', '.join(f'any(step_{name}) AS the_{name}' for name in described)}, count() OVER "
                f"() AS groups, "
                "sum(sum(step_times)) OVER () AS failures "
                f"FROM {each_step('failures', fields, condition, of_the_run)} WHERE {among} GROUP BY "
                f"group_id "
                f"ORDER BY {_ORDER[query.sort]} DESC, times DESC, group_id LIMIT "
                f"{query.offset + query.limit}",
                values,
            ).named_results()
            leading = list(rows)
            groups = leading[query.offset :]
            calendar = Calendar(query.interval or _interval(query, groups), query.timezone)
            if groups:
                _add_trends(client, groups, calendar, condition, values)
        total, failure_count = (leading[0]["groups"], leading[0]["failures"]) if leading else (0, 0)
        return GroupRows(groups, total, failure_count, calendar)


def _interval(query: FailureQuery, groups: list[dict[str, Any]]) -> IntervalName:
    if not groups:
        return "day"
    first = query.since or from_micros(min(group["first"][0] for group in groups))
    return interval_for(from_micros(max(group["last"][0] for group in groups)) - first, _MOST_POINTS)


def _add_trends(
    client: Client, groups: list[dict[str, Any]], calendar: Calendar, condition: str, values: dict[str, Any]
) -> None:
    failures = each_step("failures", ("group_id", "times"), condition, [f"{calendar.slot(values)} AS slot"])
    shown = bind(values, [group["group_id"] for group in groups], "Array(UInt64)")
    rows = client.query(
        f"SELECT step_group_id, slot, sum(step_times) FROM {failures} WHERE step_group_id IN {shown} "
        f"GROUP BY step_group_id, slot ORDER BY slot LIMIT {MAX_ROWS + 1}",
        values,
    ).result_rows
    if len(rows) > MAX_ROWS:
        raise TooLargeError(
            f"the trends are over the limit of {MAX_ROWS:,} points: take a longer interval or a lower limit"
        )
    trends = map_reduce(rows, lambda row: row[0], lambda row: TrendPoint(calendar.bounds(row[1])[0], row[2]))
    for group in groups:
        group["trend"] = trends.get(group["group_id"], [])
