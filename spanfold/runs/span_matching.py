"""Whether a span meets a query, by Jaeger's rules."""

import re
from collections.abc import Iterator

from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from spanfold.mapping.facts import Facts
from spanfold.mapping.scalars import as_flag, as_number
from spanfold.model.span_query import UNKNOWN_SERVICE, Clues, SpanQuery, TagClue
from spanfold.otlp.jaeger_json import SentSpan, tag_text
from spanfold.otlp.span_tags import DESCRIPTION, ERROR, EVENT_NAME, FIELD_TAGS, KIND, KINDS, STATUS
from spanfold.runs.sent_spans import BODY

# Stored facts are MessagePack, and only those of a failed record have this key.
_HAS_FAILED = b"\xa5error"
_SHORT_TEXT = 8
# Protobuf lets an encoder pad a length to a fixed width, and a padded length ends in these bytes.
_PADDED_LENGTH = b"\x80\x00"


def service_of(facts: Facts) -> str:
    return facts.service or UNKNOWN_SERVICE


def facts_match(facts: Facts, query: SpanQuery) -> bool:
    """Checks the conditions that do not need the span's content."""
    return (
        query.service in ("", service_of(facts))
        and query.operation in ("", facts.name)
        and _is_between(query.earliest_start, facts.start // 1000, query.latest_start)
        and _is_between(query.min_duration, facts.duration // 1000, query.max_duration)
        and query.tags.get(ERROR) in (None, tag_text(facts.error is not None))
    )


def tags_in_content(query: SpanQuery) -> dict[str, str]:
    return {key: text for key, text in query.tags.items() if key != ERROR}


def has_tags(span: SentSpan, wanted: dict[str, str]) -> bool:
    """Each tag may be on the span, on its process or on one of its logs."""
    places = [span.tags(), span.process_tags(), *span.log_fields()]
    return all(
        any(key in tags and _equals(tags[key], text) for tags in places) for key, text in wanted.items()
    )


def clues_to(query: SpanQuery) -> Clues:
    in_facts = [query.operation.encode()] if query.operation else []
    in_content = []
    for key, text in query.tags.items():
        if key == DESCRIPTION or (key, text) in ((ERROR, "true"), (STATUS, "ERROR")):
            in_facts.append(_HAS_FAILED)
        elif key != ERROR:
            in_content.append(_clue(key, text))
    return Clues(in_facts, in_content)


def _is_between(least: int | None, value: int, most: int | None) -> bool:
    return (least is None or least <= value) and (most is None or value <= most)


def _equals(value: object, text: str) -> bool:
    return value == as_number(text) if isinstance(value, float) else tag_text(value) == text


def _clue(key: str, text: str) -> TagClue:
    # These keys stand for fields, and so are not in the record's bytes.
    name = b"" if key in (*FIELD_TAGS, EVENT_NAME, BODY) else key.encode()
    # An empty value is no clue, and a list or a map is stored in another form than its JSON.
    if not text or text.startswith(("[", "{")):
        return TagClue(name, _as_stored(name) if name else [b""])
    typed = [message.SerializeToString() for message in _typed_readings(key, text)]
    return TagClue(name, [*_as_stored(text.encode()), *typed])


def _typed_readings(key: str, text: str) -> Iterator[AnyValue | Span | Status]:
    if key == KIND and text in KINDS:
        yield Span(kind=KINDS[text])
    if (key, text) == (STATUS, "OK"):
        yield Status(code=Status.STATUS_CODE_OK)
    if (flag := as_flag(text)) is not None:
        yield AnyValue(bool_value=flag)
    if (number := as_number(text)) is not None:
        yield AnyValue(double_value=number)
        if re.fullmatch(r"-?\d{1,19}", text) and -(2**63) <= int(text) < 2**63:
            yield AnyValue(int_value=int(text))


def _as_stored(text: bytes) -> list[bytes]:
    """Nearly every record holds a short text somewhere, so its clue includes the length that precedes it."""
    return [text] if len(text) > _SHORT_TEXT else [bytes([len(text)]) + text, _PADDED_LENGTH + text]
