"""The `text` filter: the runs with a row in `texts` that holds a substring."""

from typing import Any

from clickhouse_connect.driver import Client

from spanfold.model.search import text_form
from spanfold.storage.records.queries import read_columns
from spanfold.storage.runs.words import has_the_words, is_one_word

_MAX_LISTED_MATCHES = 3000
_OURS = "workspace = {text_workspace:String}"


def with_text(
    client: Client, workspace: str, texts: list[str], condition: str, values: dict[str, Any], is_narrow: bool
) -> tuple[str, dict[str, Any]]:
    """`is_narrow` says that few runs meet the condition, so that only their texts need to be read."""
    holds, values = _holds([*dict.fromkeys(map(text_form, texts))], values | {"text_workspace": workspace})
    matches, record_id = f"texts WHERE {_OURS} AND {holds}", "record_id"
    if is_narrow:
        runs = f"FROM runs WHERE {condition}"
        is_listed = f"record_id IN (SELECT arrayJoin(record_ids) {runs})"
        # A record that its trace finds needs no id of its own, so a run's matches then count as one.
        record_id = f"if({is_listed}, record_id, 0)"
        # A record that was copied to a run may have arrived a little before it.
        matches += (
            f" AND received_at >= (SELECT min(created_at) - INTERVAL 1 HOUR {runs}) "
            f"AND (trace_id IN (SELECT UUIDToNum(id) {runs}) OR {is_listed})"
        )
    # Few matches are spelled out, so that the queries to follow need not find them again.
    first = f"SELECT DISTINCT hex(trace_id), {record_id} FROM {matches} LIMIT {_MAX_LISTED_MATCHES}"
    trace_ids, record_ids = read_columns(client, first, values) or ((), ())
    if not trace_ids:
        return "false", values
    if len(trace_ids) < _MAX_LISTED_MATCHES:
        values |= {
            "text_traces": [each.decode() for each in set(trace_ids)],
            "text_records": list(record_ids),
        }
        traces = "SELECT toFixedString(unhex(arrayJoin({text_traces:Array(String)})), 16)"
        records = "SELECT arrayJoin({text_records:Array(UInt64)})"
    else:
        traces, listed = (
            f"SELECT trace_id FROM {matches}",
            f"FROM runs WHERE {_OURS} AND notEmpty(record_ids)",
        )
        records = f"SELECT record_id FROM {matches} AND record_id IN (SELECT arrayJoin(record_ids) {listed})"
        if not client.query(f"SELECT 1 {listed} LIMIT 1", values).result_rows:
            records = "SELECT toUInt64(0)"
    by_trace = f"empty(group_id) AND UUIDToNum(id) IN ({traces})"
    return f"{condition} AND ({by_trace} OR arrayExists(each -> each IN ({records}), record_ids))", values


def _holds(texts: list[str], values: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    either = []
    for number, text in enumerate(texts):
        condition, own = has_the_words("text", text, name := f"text{number}")
        values = values | own | {name: text}
        either.append(
            condition if is_one_word(text) else f"{condition} AND position(text, {{{name}:String}}) > 0"
        )
    return f"(({') OR ('.join(either)}))", values
