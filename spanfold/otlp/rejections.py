"""Why one record of a request was turned down for good."""

from collections import Counter
from enum import Enum

HEADER = "Spanfold-Rejected"
"""On an OTLP/HTTP reply, the counts by reason for programs, as in `not_genai=3, deleted=1`."""

_BAD = "malformed (a bad id or field, text that is not UTF-8, or values nested over 32 deep)"


class Rejection(Enum):
    MALFORMED = _BAD
    MALFORMED_ORIGIN = "its resource or scope is " + _BAD
    NO_IDS = "no valid trace id (16 bytes) and span id (8 bytes)"
    NO_TRACE = "a GenAI event with no trace id, so it belongs to no run"
    NOT_GENAI = "not a GenAI event; Spanfold keeps only 'gen_ai.' events, and the steps of coding agents"
    METRICS = "Spanfold does not store metrics; set OTEL_METRICS_EXPORTER=none or send them elsewhere"
    TOO_DENSE = (
        "it or its resource is past the limit of 200,000 events, links and attributes, "
        "or of 2,000,000 values in all"
    )
    RUN_FULL = "its run is past the limit of 200,000 spans and log records"
    DELETED = "its run was deleted"
    FAULT = "Spanfold failed to read or to redact it; the server's log has the cause"


Rejections = Counter[Rejection]


def in_words(rejections: Rejections) -> str:
    return "; ".join(f"{count} rejected: {reason.value}" for reason, count in rejections.items() if count)


def to_header(rejections: Rejections) -> str:
    return ", ".join(f"{reason.name.lower()}={count}" for reason, count in rejections.items() if count)


def from_header(header: str) -> Rejections:
    """A reason that only a newer server knows is left out."""
    counts = dict(pair.strip().upper().partition("=")[::2] for pair in header.split(","))
    return Counter({reason: int(counts[reason.name]) for reason in Rejection if reason.name in counts})
