"""How long a model call took to its first token, in any emitter's words."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from spanfold.mapping.emitters import TRAITS
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_number
from spanfold.mapping.source import Source
from spanfold.model.record import to_micros

IN_SECONDS = "gen_ai.response.time_to_first_chunk"
# This has the milliseconds in each attribute's unit. A name may be there twice: Strands puts milliseconds
# in one of the conventions', which as seconds would end after the call.
_DURATIONS = [(name, 1000) for name in TRAITS.first_token_seconds] + [
    (name, 1) for name in TRAITS.first_token_ms
]
_MOMENTS, _EVENTS = TRAITS.first_token_at, frozenset(TRAITS.first_token_events)
_ATTRIBUTES = frozenset((*dict(_DURATIONS), *_MOMENTS))
_A_DAY_MS, _SLACK_MS = 86_400_000, 100


def first_token_ms(source: Source, reading: Reading, start: int, duration: int) -> int | None:
    """Takes the record's times in nanoseconds."""
    if reading.first_token_ms is None and not source.events and _ATTRIBUTES.isdisjoint(source.attributes):
        return None
    longest = duration / 10**6 + _SLACK_MS if duration and not reading.ends_early else _A_DAY_MS
    # Some emitters send 0 for a call that was not streamed, so what was measured is at least 1.
    return next(
        (max(round(each), 1) for each in _candidates(source, reading, start) if each and 0 < each < longest),
        None,
    )


def _candidates(source: Source, reading: Reading, start: int) -> Iterator[float | None]:
    get = source.attributes.get
    yield as_number(reading.first_token_ms)
    yield from ((as_number(get(name)) or 0) * unit for name, unit in _DURATIONS)
    for name in _MOMENTS:
        # A time with no zone could be any zone's.
        with suppress(TypeError, ValueError):
            yield to_micros(datetime.fromisoformat(str(get(name)).strip('"'))) / 1000 - start / 10**6
    yield min(
        ((event.time - start) / 10**6 for event in source.events if event.name in _EVENTS), default=None
    )
