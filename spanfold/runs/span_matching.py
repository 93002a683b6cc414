"""Whether a span meets a query, by Jaeger's rules."""

from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from spanfold.mapping.facts import Facts
from spanfold.mapping.scalars import as_flag, as_number
from spanfold.model.span_query import UNKNOWN_SERVICE, Clues, SpanQuery, TagClue
from spanfold.otlp.jaeger_json import SentSpan, tag_text
from spanfold.otlp.span_tags import ERROR, EVENT_NAME, FIELD_TAGS
from spanfold.runs.sent_spans import BODY

# How the name of a failure's field appears in stored facts.
_HAS_FAILED = b"\xa5error"


def service_of(facts: Facts) -> str:
    return facts.service or UNKNOWN_SERVICE


def facts_match(facts: Facts, query: SpanQuery) -> bool:
    """All that can be told without the span's content."""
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
    """Each may be on the span, on its process or on one of its logs."""
    places = [span.tags(), span.process_tags(), *span.log_fields()]
    return all(
        any(key in tags and _equals(tags[key], text) for tags in places) for key, text in wanted.items()
    )


def clues_to(query: SpanQuery) -> Clues:
    in_facts = [query.operation.encode()] if query.operation else []
    in_facts += [_HAS_FAILED] if query.tags.get(ERROR) == "true" else []
    return Clues(in_facts, [_clue(*tag) for tag in query.tags.items() if tag[0] not in FIELD_TAGS])


def _is_between(least: int | None, value: int, most: int | None) -> bool:
    return (least is None or least <= value) and (most is None or value <= most)


def _equals(value: object, text: str) -> bool:
    return value == as_number(text) if isinstance(value, float) else tag_text(value) == text


def _clue(key: str, text: str) -> TagClue:
    # These two keys stand for fields, and so are not in the record's bytes.
    name = b"" if key in (EVENT_NAME, BODY) else key.encode()
    # A list or a map is stored in another form than its JSON.
    if text.startswith(("[", "{")):
        return TagClue(name, [name])
    typed = [] if (flag := as_flag(text)) is None else [AnyValue(bool_value=flag)]
    if (number := as_number(text)) is not None:
        typed.append(AnyValue(double_value=number))
        if text.removeprefix("-").isdecimal() and -(2**63) <= int(text) < 2**63:
            typed.append(AnyValue(int_value=int(text)))
    return TagClue(name, [text.encode(), *(value.SerializeToString() for value in typed)])
