"""Finds the runs that may have a certain span. No table lists spans, so the caller checks each run."""

from typing import Any, NamedTuple
from uuid import UUID

from spanfold.model.record import TraceKey
from spanfold.model.span_query import UNKNOWN_SERVICE, Clues, SpanQuery, TagClue
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.groupings import bind

_HOME = "UUIDToNum(if(empty(group_id), id, group_id))"
# A run that other traces have joined has records under other ids too, where the clues are not looked for.
_HAS_GUESTS = "empty(group_id) AND notEmpty(record_ids)"
_SORT = "cityHash64(agent_name, status, child_agents, model_names, arraySort(tool_names), source_scopes)"
_NEWEST_FIRST = "ORDER BY started_us DESC, id DESC"
# A clue of this length is far shorter than a chunk, so that it is cut in at most one place.
_CLUE_BYTES = 64
_RUNS_TO_CHOOSE_FROM = 100_000


class Candidate(NamedTuple):
    key: TraceKey
    span_count: int


class SpanSearchStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def services(self, workspace: str) -> list[str]:
        # The last condition leaves out the service under which Spanfold itself writes scores.
        with self._database.reading() as client:
            rows = client.query(
                "SELECT DISTINCT service FROM runs FINAL "
                "ARRAY JOIN source_services AS service, source_scopes AS scope "
                "WHERE workspace = {workspace:String} AND scope != 'spanfold'",
                {"workspace": workspace},
            ).result_rows
        return sorted({service or UNKNOWN_SERVICE for (service,) in rows})

    def newest(self, workspace: str, query: SpanQuery, limit: int) -> list[Candidate]:
        return self._select(workspace, *_condition(workspace, query), limit)

    def across_services(self, workspace: str, query: SpanQuery, limit: int) -> list[Candidate]:
        condition, values = _condition(workspace, query)
        return self._select(workspace, f"{condition} AND arrayUniq(source_services) > 1", values, limit)

    def one_of_each_sort(self, workspace: str, query: SpanQuery, limit: int) -> list[Candidate]:
        """Of the latest runs, the newest with each set of agents, models, tools and libraries."""
        condition, values = _condition(workspace, query)
        with self._database.reading() as client:
            rows = client.query(
                f"SELECT id, span_count FROM (SELECT id, span_count, created_at, {_SORT} AS sort "
                f"FROM runs FINAL WHERE {condition} ORDER BY created_at DESC LIMIT {_RUNS_TO_CHOOSE_FROM}) "
                "ORDER BY created_at DESC LIMIT 1 BY sort LIMIT {limit:UInt32}",
                values | {"limit": limit},
            ).result_rows
        return _candidates(workspace, rows)

    def with_clues(self, workspace: str, query: SpanQuery, clues: Clues, limit: int) -> list[Candidate]:
        """As `newest`, without runs that lack a clue. It reads the records of all that the rest allows."""
        condition, values = _condition(workspace, query)
        within = (
            f"workspace = {{workspace:String}} AND trace_id IN (SELECT {_HOME} FROM runs WHERE {condition})"
        )
        selections = [_traces_with_tag(tag, within, values) for tag in clues.tags]
        if clues.in_facts:
            in_facts = " AND ".join(_holds("facts", clue, values) for clue in clues.in_facts)
            selections.append(f"SELECT trace_id FROM records PREWHERE {within} WHERE {in_facts}")
        condition += "".join(f" AND ({_HOME} IN ({each}) OR {_HAS_GUESTS})" for each in selections)
        with self._database.reading_records(is_search=True) as client:
            rows = client.query(_newest(condition), values | {"limit": limit}).result_rows
        return _candidates(workspace, rows)

    def _select(self, workspace: str, condition: str, values: dict[str, Any], limit: int) -> list[Candidate]:
        with self._database.reading() as client:
            rows = client.query(_newest(condition), values | {"limit": limit}).result_rows
        return _candidates(workspace, rows)


def _newest(condition: str) -> str:
    return f"SELECT id, span_count FROM runs FINAL WHERE {condition} {_NEWEST_FIRST} LIMIT {{limit:UInt32}}"


def _candidates(workspace: str, rows: Any) -> list[Candidate]:
    found: list[tuple[UUID, int]] = rows
    return [Candidate(TraceKey(workspace, run_id.bytes), span_count) for run_id, span_count in found]


def _condition(workspace: str, query: SpanQuery) -> tuple[str, dict[str, Any]]:
    """A run lasts from its first span's start to its last span's end."""
    conditions, values = ["workspace = {workspace:String}"], dict[str, Any](workspace=workspace)
    if query.service:
        names = [query.service, ""] if query.service == UNKNOWN_SERVICE else [query.service]
        conditions.append(f"hasAny(source_services, {bind(values, names, 'Array(String)')})")
    for comparison, bound in (
        ("ended_us >=", query.earliest_start),
        ("started_us <=", query.latest_start),
        ("ended_us - started_us >=", query.min_duration),
    ):
        if bound is not None:
            conditions.append(f"{comparison} {bind(values, bound, 'Int64')}")
    return " AND ".join(conditions), values


def _traces_with_tag(tag: TagClue, within: str, values: dict[str, Any]) -> str:
    def holds_the_tag(column: str) -> str:
        any_value = " OR ".join(_holds(column, value, values) for value in tag.values)
        return f"{_holds(column, tag.key, values)} AND ({any_value})"

    in_a_chunk = " OR ".join(_may_hold_part_of(value[:_CLUE_BYTES], values) for value in tag.values)
    return (
        f"SELECT trace_id FROM records PREWHERE {within} "
        f"WHERE {holds_the_tag('payload')} OR {holds_the_tag('origin')} "
        f"UNION ALL SELECT trace_id FROM chunks PREWHERE {within} WHERE {in_a_chunk}"
    )


def _may_hold_part_of(clue: bytes, values: dict[str, Any]) -> str:
    """Where a cut between chunks falls within the clue, one of its halves is whole at a chunk's edge."""
    middle, size = len(clue) // 2, len(clue)
    places = (("data", clue), (f"right(data, {size})", clue[:middle]), (f"left(data, {size})", clue[middle:]))
    return " OR ".join(_holds(place, part, values) for place, part in places)


def _holds(text: str, clue: bytes, values: dict[str, Any]) -> str:
    return f"position({text}, unhex({bind(values, clue[:_CLUE_BYTES].hex())})) > 0"
