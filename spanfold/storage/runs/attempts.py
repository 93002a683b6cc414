"""Lets a search of a long list stop once its page is full."""

from collections.abc import Iterator
from typing import Any

from clickhouse_connect.driver import Client

from spanfold.model.query import Cursor, RunQuery
from spanfold.model.search import search_form
from spanfold.storage.runs.filters import Selection, selected, without_searches
from spanfold.storage.runs.order import Order, near_the_start, past_the_cursor
from spanfold.storage.runs.search import first_matches, lone_phrase
from spanfold.storage.runs.words import is_one_word

# Up to this many runs, all the matches of a phrase are counted. The index finds words several times as fast.
_CHEAP_TO_SEARCH, _WORDS_ARE_FASTER = 100_000, 5
_STRETCHES = (2000, 60_000, 500_000, 2_000_000)
# A stretch that fails to fill the page is read for nothing, so it is at most this share of the list.
_LARGEST_SHARE = 0.25


def attempts(
    client: Client, selection: Selection, query: RunQuery
) -> Iterator[tuple[str, dict[str, Any], bool]]:
    """Conditions for ever more of the matches, from where the page begins.

    Each comes with its values, and with whether it has all the matches. The last one does.
    """
    condition, values = without_searches(selection)
    length = _length_if_long(client, query, condition, values)
    if length and not query.text and (phrase := lone_phrase(query.search)):
        is_ahead, values = past_the_cursor(query, values)
        # The runs of earlier pages come last, since only the total needs them.
        order_by = f"ORDER BY {f'({is_ahead}) DESC, ' if query.cursor else ''}{Order(query.sort).keys}"
        yield from first_matches(client, phrase, order_by, query.offset + query.limit + 1, condition, values)
    if length:
        for within in _stretches(client, query, length, condition, values):
            yield *selected(client, selection, within), False
    yield *selected(client, selection), True


def _length_if_long(client: Client, query: RunQuery, condition: str, values: dict[str, Any]) -> int | None:
    """None if all the list is to be searched."""
    has_phrase = not all(is_one_word(search_form(each)) for each in (*query.search, *query.text))
    if query.exact_total or not (has_phrase or query.text):
        return None
    short = _CHEAP_TO_SEARCH * (1 if has_phrase else _WORDS_ARE_FASTER)
    enough = max(short, round(_STRETCHES[-1] / _LARGEST_SHARE))
    rows = f"SELECT count() FROM (SELECT 1 FROM runs WHERE {condition} LIMIT {enough})"
    length: int = client.query(rows, values).result_rows[0][0]
    return length if length >= short else None


def _stretches(
    client: Client, query: RunQuery, length: int, condition: str, values: dict[str, Any]
) -> Iterator[str]:
    order = Order(query.sort)
    time = "fromUnixTimestamp64Micro({})" if order.by_arrival else "{}"
    column, (reached, before) = order.value, (">=", "<=") if order.descending else ("<=", ">=")
    start = f"{column} {before} {time.format(Cursor.decode(query.cursor).value)}" if query.cursor else "true"
    for size in (size for size in _STRETCHES if size <= length * _LARGEST_SHARE):
        near = near_the_start(client, order, f"{condition} AND {start}", values, size)
        last = client.query(
            f"SELECT {order.columns} FROM runs WHERE {condition} AND {start} AND {near} {order.clause} "
            f"LIMIT 1 OFFSET {size - 1}",
            values,
        ).result_rows
        if last:
            yield f"{start} AND {column} {reached} {time.format(int(last[0][0]))}"
