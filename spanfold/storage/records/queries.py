"""The conditions and the bound values by which records are found."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from clickhouse_connect.driver import Client
from more_itertools import chunked, map_reduce

from spanfold.model.record import TraceKey

_Item = TypeVar("_Item")

TOO_MANY_ROWS_OR_BYTES = 396
MANY_TRACES = (
    "workspace = {workspace:String} "
    "AND trace_id IN (SELECT toFixedString(unhex(arrayJoin({ids:Array(String)})), 16))"
)
ONE_TRACE = "workspace = {workspace:String} AND trace_id = toFixedString(unhex({id:String}), 16)"
SOME_RECORDS = f"{MANY_TRACES} AND record_id IN {{record_ids:Array(UInt64)}}"
# A server takes at most 128 KiB in one parameter.
_IDS_A_QUERY = 3000
_AS_BYTES = {"String": "bytes", "FixedString": "bytes"}


def in_slices(items: list[_Item]) -> Iterator[list[_Item]]:
    for start in range(0, len(items), _IDS_A_QUERY):
        yield items[start : start + _IDS_A_QUERY]


def one_trace(key: TraceKey) -> dict[str, Any]:
    """Values for `ONE_TRACE`."""
    return {"workspace": key.workspace, "id": key.trace_id.hex()}


def of_traces(keys: Collection[TraceKey]) -> list[tuple[str, dict[str, Any]]]:
    """Conditions with their values. A plain comparison is planned in half the time that a set takes."""
    if len(keys) == 1:
        return [(ONE_TRACE, one_trace(*keys))]
    return [(MANY_TRACES, values) for values in in_groups(keys)]


def of_records(wanted: Mapping[TraceKey, Collection[int]]) -> Iterator[dict[str, Any]]:
    """Values for `SOME_RECORDS`."""
    for workspace, keys in map_reduce(wanted, lambda key: key.workspace).items():
        for some in chunked(((key, each) for key in keys for each in wanted[key]), _IDS_A_QUERY):
            ids = [key.trace_id.hex() for key in {key for key, _ in some}]
            yield {"workspace": workspace, "ids": ids, "record_ids": [each for _, each in some]}


def in_groups(keys: Collection[TraceKey]) -> Iterator[dict[str, Any]]:
    """Values for `MANY_TRACES`."""
    for workspace in {key.workspace for key in keys}:
        for ids in in_slices([key.trace_id.hex() for key in keys if key.workspace == workspace]):
            yield {"workspace": workspace, "ids": ids}


def read_columns(client: Client, query: str, values: dict[str, Any]) -> Sequence[Sequence[Any]]:
    return client.query(query, values, query_formats=_AS_BYTES, column_oriented=True).result_columns
