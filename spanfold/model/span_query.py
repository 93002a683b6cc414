"""A search for the runs that have a certain span."""

from dataclasses import dataclass, field
from typing import NamedTuple

UNKNOWN_SERVICE = "unknown_service"
"""Stands for the service of a record that names none, as in OpenTelemetry's SDKs."""


@dataclass(frozen=True, kw_only=True)
class SpanQuery:
    """One span must meet all that is set. Times are in microseconds, and each bound is inclusive."""

    service: str = ""
    operation: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    earliest_start: int | None = None
    latest_start: int | None = None
    min_duration: int | None = None
    max_duration: int | None = None


class TagClue(NamedTuple):
    """The bytes of a record with a certain tag hold the key, and one of the encodings of the value."""

    key: bytes
    values: list[bytes]


class Clues(NamedTuple):
    """What a run must hold somewhere if it is to match. Looking for that spares decoding most runs."""

    in_facts: list[bytes]
    """One record's facts hold all of these."""
    tags: list[TagClue]
