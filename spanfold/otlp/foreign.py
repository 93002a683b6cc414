"""Other products' ids and times, as OTLP has them. A value that cannot be read raises ValueError."""

import re
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from spanfold.model.record import to_micros

_NUMBER = re.compile(r"\d+(\.\d+)?")
# Any time since 1973 is past this in nanoseconds, and short of it in every coarser unit.
_LEAST_NANOS = 10**17


def trace_id(stated: Any) -> bytes:
    return _id(stated, 16, "trace id")


def span_id(stated: Any) -> bytes:
    return _id(stated, 8, "span id")


def _id(stated: Any, size: int, what: str) -> bytes:
    """Hex digits and UUIDs are kept. Any other id is hashed, as Langfuse's SDK hashes a seed."""
    if type(stated) not in (str, int) or not (text := str(stated).strip()):
        raise ValueError(f"it has no {what}")
    digits = text.replace("-", "")
    if re.fullmatch(f"[0-9a-fA-F]{{{2 * size}}}", digits) and int(digits, 16):
        return bytes.fromhex(digits)
    return sha256(text.encode()).digest()[:size]


def hex_id(stated: Any, size: int, field: str) -> bytes:
    """Jaeger and Zipkin may leave out leading zeros, and their trace ids may have 64 bits."""
    if not isinstance(stated, str) or not re.fullmatch(f"[0-9a-fA-F]{{1,{2 * size}}}", stated):
        raise ValueError(f"{field} {_found(stated)}: expected up to {2 * size} hex digits")
    return bytes.fromhex(stated.zfill(2 * size))


def start_and_end(start: Any, duration_us: Any, field: str) -> tuple[int, int]:
    """In nanoseconds. A span with no duration ends as it starts."""
    begins, lasts = nanos(start, field), str(duration_us or 0)
    if not _NUMBER.fullmatch(lasts) or float(lasts) * 1000 >= 2**63:
        raise ValueError(f"duration {_found(duration_us)}: expected a count of microseconds")
    return begins, begins + round(float(lasts) * 1000)


def nanos(stated: Any, field: str) -> int:
    """Takes ISO 8601, in UTC unless it says otherwise, or a count since 1970 in any usual unit."""
    text = str(stated).strip()
    try:
        if _NUMBER.fullmatch(text):
            time = _in_nanos(float(text) if "." in text else int(text))
        else:
            moment = datetime.fromisoformat(text)
            time = to_micros(moment if moment.tzinfo else moment.replace(tzinfo=UTC)) * 1000
    except (ValueError, OverflowError):
        time = 0
    if not 0 < time < 2**63:
        raise ValueError(f"{field} {_found(stated)}: expected a time such as 2026-05-29T13:46:19Z")
    return time


def _found(stated: Any) -> str:
    return "is missing" if stated in (None, "") else f"is {str(stated).strip()[:40]!r}"


def _in_nanos(count: float) -> int:
    return next((int(count * unit) for unit in (1, 10**3, 10**6, 10**9) if count * unit >= _LEAST_NANOS), 0)
