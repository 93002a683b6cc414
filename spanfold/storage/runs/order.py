"""Finds which runs are on a page.

Sorting with FINAL is many times slower than without, and without it a run's outdated rows are still there.
So the first rows are found without FINAL, and then only those are read with it. A run's current row is among
its rows, so nothing that belongs before the last of them is missed.
"""

from typing import Any, NamedTuple
from uuid import UUID

from clickhouse_connect.driver import Client

from spanfold.model.query import Cursor, RunQuery
from spanfold.storage.runs.rows import timestamp

_SHORT_LIST = 300
_MAX_POINT_READS = 500
_CHEAP_TO_SORT = 50_000
# Each is sorted as a whole number of this fraction, which a cursor holds exactly.
_AMOUNTS = {"cost_usd": 1e10, "duration_ms": 1, "total_tokens": 1}
_LARGEST = 2**52


class RunKey(NamedTuple):
    sort_value: int
    created_us: int
    run_id: UUID


class Order:
    def __init__(self, sort: str) -> None:
        self.descending = sort.startswith("-")
        self.by_arrival = sort.endswith("created_at")
        self.by_start = sort.endswith("started_at")
        self.value = "created_at" if self.by_arrival else "started_us"
        self.field = sort.removeprefix("-")
        if scale := _AMOUNTS.get(self.field):
            amount = f"toInt64({self.field})" if scale == 1 else f"round({self.field} * {scale})"
            # Runs with no value come last either way.
            last = -1 if self.descending else _LARGEST + 1
            # A server with older defaults wants both branches to have one type.
            capped = f"if({amount} > {_LARGEST}, toInt64({_LARGEST}), toInt64({amount}))"
            self.value = f"toInt64(ifNull({capped}, toInt64({last})))"
        micros, self.direction = "toUnixTimestamp64Micro(created_at)", "DESC" if self.descending else "ASC"
        self.columns = (
            f"{micros if self.by_arrival else self.value} AS sort_value, {micros} AS created_us, id"
        )
        self.keys = f"{self.value} {self.direction}, id {self.direction}"
        self.clause = f"ORDER BY {self.keys}"

    def beyond(self, name: str) -> str:
        """Rows that sort after the key in the parameters `name`_us and `name`_id."""
        return self._compare(name, "<" if self.descending else ">", "")

    def up_to(self, name: str) -> str:
        return self._compare(name, ">" if self.descending else "<", "=")

    def _compare(self, name: str, sign: str, or_equal: str) -> str:
        time = f"{{{name}_us:Int64}}"
        if self.by_arrival:
            time = f"fromUnixTimestamp64Micro({time})"
        # Not as a comparison of tuples, which no index serves.
        tie = f"{self.value} != {time} OR id {sign}{or_equal} {{{name}_id:UUID}}"
        return f"{self.value} {sign}= {time} AND ({tie})"


def past_the_cursor(query: RunQuery, values: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A condition for the runs that earlier pages have not had, and the values with its own."""
    if not query.cursor:
        return "true", values
    cursor = Cursor.decode(query.cursor)
    place = {"cursor_us": cursor.value, "cursor_id": cursor.run_id}
    return Order(query.sort).beyond("cursor"), values | place


def page_keys(
    client: Client, query: RunQuery, condition: str, values: dict[str, Any]
) -> tuple[list[RunKey], int]:
    """The keys of the page's runs in order, with that of the next run if there is one, and the total."""
    order = Order(query.sort)
    is_ahead, values = past_the_cursor(query, values)
    # A short list takes one pass. A long one soon shows that it is long.
    some = client.query(
        f"SELECT * FROM (SELECT {order.columns}, {is_ahead} FROM runs FINAL WHERE {condition} "
        f"LIMIT {_SHORT_LIST}) ORDER BY sort_value {order.direction}, id {order.direction}",
        values,
    ).result_rows
    if len(some) < _SHORT_LIST:
        ahead = [row for row in some if row[-1]]
        return [RunKey(*row[:-1]) for row in ahead[query.offset :][: query.limit + 1]], len(some)
    total = client.query(f"SELECT count() FROM runs FINAL WHERE {condition}", values).result_rows[0][0]
    if total <= query.offset:
        return [], total
    return _in_a_long_list(client, query, f"{condition} AND {is_ahead}", values, total), total


def _in_a_long_list(
    client: Client, query: RunQuery, condition: str, values: dict[str, Any], total: int
) -> list[RunKey]:
    order = Order(query.sort)
    # A quarter more than the page needs allows for outdated rows. If there are more of those, look further.
    reach = (query.offset + query.limit + 1) * 5 // 4 + 4
    # The newest runs have the most outdated rows, and rows that lie side by side cost little more to read.
    reach += 2 * query.limit if order.by_arrival else 0
    while True:
        near = near_the_start(client, order, condition, values, reach) if total > _CHEAP_TO_SORT else "true"
        first_rows = (
            f"SELECT {order.columns} FROM runs WHERE {condition} AND {near} {order.clause} LIMIT {reach}"
        )
        narrowed, bounds, is_all = _narrow(client, order, first_rows, values, reach)
        rows = client.query(
            f"SELECT {order.columns} FROM runs FINAL WHERE {condition} AND {narrowed} {order.clause} "
            "LIMIT {limit:UInt32} OFFSET {offset:UInt64} SETTINGS optimize_read_in_order = 0",
            values | bounds | {"limit": query.limit + 1, "offset": query.offset},
        ).result_rows
        if is_all or len(rows) > query.limit:
            return [RunKey(*row) for row in rows]
        reach *= 4


def near_the_start(client: Client, order: Order, condition: str, values: dict[str, Any], reach: int) -> str:
    """A condition that the first `reach` rows meet, and that spares sorting most of the others."""
    if order.by_arrival:
        return "true"
    return (_start_bound if order.by_start else _amount_bound)(client, order, condition, values, reach)


def _amount_bound(client: Client, order: Order, condition: str, values: dict[str, Any], reach: int) -> str:
    """The bare column sorts four times as fast as the whole number with the id."""
    field = order.field
    leading = f"SELECT {field} FROM runs WHERE {condition} ORDER BY {field} {order.direction} LIMIT {reach}"
    edge, sign, slack = ("min", ">=", -1) if order.descending else ("max", "<=", 1)
    found, bound = client.query(
        f"SELECT count({field}), {edge}({order.value}) FROM ({leading})", values
    ).result_rows[0]
    is_usable = found == reach and bound < _LARGEST
    return f"{field} {sign} {int(bound) + slack} / {_AMOUNTS[field]}" if is_usable else "true"


def _start_bound(client: Client, order: Order, condition: str, values: dict[str, Any], reach: int) -> str:
    """Any `reach` rows bound the start times of the first `reach`. Start order follows the table's own order
    closely, so the rows at its end bound them tightly.
    """
    edge, sign = ("min", ">=") if order.descending else ("max", "<=")
    found, bound = client.query(
        f"SELECT count(), {edge}(started_us) FROM (SELECT started_us FROM runs "
        f"WHERE {condition} ORDER BY created_at {order.direction} LIMIT {reach})",
        values,
    ).result_rows[0]
    return f"started_us {sign} {int(bound)}" if found == reach else "true"


def _narrow(
    client: Client, order: Order, first_rows: str, values: dict[str, Any], reach: int
) -> tuple[str, dict[str, Any], bool]:
    """A condition that keeps to the first rows, its values, and whether those were all the rows."""
    if reach > _MAX_POINT_READS:
        last = client.query(f"SELECT * FROM ({first_rows}) LIMIT 1 OFFSET {reach - 1}", values).result_rows
        if not last:
            return "true", {}, True
        return order.up_to("last"), {"last_us": last[0][0], "last_id": last[0][2]}, False
    keys = [RunKey(*row) for row in client.query(first_rows, values).result_rows]
    if not keys:
        return "false", {}, True
    bounds = {
        "times": sorted({timestamp(key.created_us) for key in keys}),
        "last_us": keys[-1].sort_value,
        "last_id": keys[-1].run_id,
    }
    return (
        f"created_at IN {{times:Array(DateTime64(6, 'UTC'))}} AND {order.up_to('last')}",
        bounds,
        len(keys) < reach,
    )
