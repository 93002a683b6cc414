"""Records that Spanfold makes itself, to say how others belong together. They have facts and no payload."""

from xxhash import xxh3_64_intdigest, xxh3_128_digest

from spanfold.mapping.facts import Facts, Link, Role, encode_facts
from spanfold.model.record import Record


def home_id(key: object) -> bytes:
    """The id under which a prompt's or a session's records are stored, in place of a trace id."""
    return xxh3_128_digest(str(key).encode(errors="replace"))


def pointer(parent_id: bytes, child_id: bytes) -> Record:
    return note(parent_id, Facts(b"", 0, child=child_id))


def continuation(session_id: bytes, trace_id: bytes, start: int) -> Record:
    """Says that the session's records from this time on belong to that trace."""
    return note(session_id, Facts(b"", start, link=Link("continues", trace_id), role=Role(splits="by_time")))


def note(trace_id: bytes, facts: Facts) -> Record:
    encoded = encode_facts(facts)
    return Record(trace_id, xxh3_64_intdigest(encoded), True, encoded, b"", b"")
