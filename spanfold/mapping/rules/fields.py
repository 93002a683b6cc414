"""The fields that a rule can set, and what each does to a reading."""

from collections.abc import Callable
from typing import Any, get_args

from spanfold.mapping.content.gist import answer_in, excerpt, question_in, raw_text
from spanfold.mapping.content.json_values import to_text, unquoted
from spanfold.mapping.content.messages import as_items, named_requests, read_messages
from spanfold.mapping.dialects.decimalai import read_labels
from spanfold.mapping.dimension_values import as_short_text, as_tags
from spanfold.mapping.facts import MAX_ITEMS, Kind, Labels
from spanfold.mapping.inference.inside import decoded
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_cost, as_count, as_dict, as_flag, as_label, as_session
from spanfold.model.trace import RUN_TEXT_CHARS, SpanType

Stated = dict[str, Any]
"""The values that the rules have found in one span, by field."""

_STEPS = {
    "llm": Kind.CHAT,
    "embedding": Kind.EMBEDDING,
    "tool": Kind.TOOL,
    "agent": Kind.AGENT,
    "workflow": Kind.WORKFLOW,
    "plumbing": Kind.OTHER,
}
_SPAN_TYPES: dict[str, SpanType] = {
    each: each for each in get_args(SpanType) if each not in (*_STEPS, "other")
}
KINDS = (*_STEPS, *_SPAN_TYPES)
# Each of these becomes the reading's attribute of the second name.
_NAMES = {
    **{name: name for name in ("name", "agent_name", "session_id", "tool_name", "tool_call_id")},
    **{
        name: name for name in ("provider", "response_model", "response_id", "finish_reason", "message_index")
    },
    "model": "request_model",
    "time_to_first_token_ms": "first_token_ms",
}
_CONTENT = ("system", "input", "output", "response")
_COUNTS = {
    "input_tokens": "input",
    "uncached_input_tokens": "input",
    "output_tokens": "output",
    "cache_read_tokens": "cache_read",
    "cache_creation_tokens": "cache_write",
    "reasoning_tokens": "reasoning",
    "total_tokens": "total",
}
_DIMENSIONS = ("user_id", "environment", "release")
# Each of these is read as the attribute of the second name would be.
_DECLARED = {
    **{name: f"decimal.{name}" for name in ("source_type", "manifest_id", "parent_trace_id")},
    "prompt_version": "decimal.prompt.version",
}
_GISTS = {"user_input": ("input", question_in), "final_output": ("output", answer_in)}
METADATA = "metadata."
READABLE = (*_NAMES, *_CONTENT)


def kind_of(reading: Reading) -> str:
    """A span that is nothing yet has the kind `other`."""
    step = next(name for name, kind in _STEPS.items() if kind is reading.kind)
    return step if reading.kind else reading.span_type or "other"


def set_kind(word: str, reading: Reading) -> None:
    kind = _STEPS.get(word, Kind.OTHER)
    if kind is not reading.kind and reading.kind in (Kind.AGENT, Kind.WORKFLOW):
        reading.agent_name = None
    if kind in (Kind.OTHER, Kind.TOOL):
        reading.counts = {}
    reading.kind, reading.span_type, reading.unread = kind, _SPAN_TYPES.get(word), None
    if reading.role.is_tentative:
        reading.play(is_tentative=False, is_likely=False, needs_a_step=False)


def as_read(field: str, reading: Reading) -> Any:
    if field in _COUNTS:
        return reading.counts.get(_COUNTS[field])
    return getattr(reading, _NAMES.get(field, field)) if field in READABLE else None


def clear(field: str, reading: Reading) -> None:
    if field == "tokens":
        reading.counts = {}
    else:
        setattr(reading, _NAMES.get(field, field), None)


def put(field: str, value: Any, reading: Reading) -> None:
    if field in _NAMES:
        setattr(reading, _NAMES[field], unquoted(value))
    elif field in _CONTENT:
        is_a_calls = reading.kind in (Kind.CHAT, Kind.EMBEDDING)
        setattr(reading, field, decoded(reading.decode(value)) if is_a_calls else unquoted(value))
    elif field in _COUNTS:
        if (count := as_count(value)) is not None:
            reading.counts[_COUNTS[field]] = count
    elif field in _DIMENSIONS:
        reading.label(Labels(**{field: as_session(unquoted(value))}))  # type: ignore[arg-type]
    elif field in _DECLARED:
        reading.label(read_labels({_DECLARED[field]: unquoted(value)}))
    elif field in _GISTS:
        side = _GISTS[field][0]
        if reading.kind not in (Kind.CHAT, Kind.EMBEDDING) and not getattr(reading, side):
            setattr(reading, side, unquoted(value))
    elif field.startswith(METADATA):
        if text := as_short_text(value):
            earlier = (reading.labels and reading.labels.metadata) or {}
            reading.label(Labels(metadata=earlier | {field.removeprefix(METADATA): text}))
    else:
        _OTHERS[field](value, reading)


def have_the_last_word(stated: Stated, reading: Reading) -> None:
    """A workspace's mapping outranks what was read after it, and what the run's other spans say."""
    for field in stated.get("clear", ()):
        if field not in stated:
            clear(field, reading)
    for field, value in stated.items():
        if field in _NAMES or field in _COUNTS or field in ("usage", "cost_usd", "failed"):
            put(field, value, reading)
    if "tool_calls" in stated:
        _put_requests(stated["tool_calls"], reading)
    if "model" in stated and "response_model" not in stated:
        reading.response_model = None
    if as_count(stated.get("uncached_input_tokens")) is not None and "input_tokens" not in stated:
        reading.counts["input"] += reading.counts.get("cache_read", 0) + reading.counts.get("cache_write", 0)
    if "agent_name" in stated:
        reading.label(Labels(agent_name=as_label(reading.agent_name)))
    if "session_id" in stated:
        reading.session_is_guessed = False
    of_the_run = {field: as_session(unquoted(stated.get(field))) for field in ("session_id", *_DIMENSIONS)}
    for field, (_, text_in) in _GISTS.items():
        value = decoded(stated.get(field))
        of_the_run[field] = excerpt(text_in(value) or raw_text(value), RUN_TEXT_CHARS)
    reading.mapped = {field: text for field, text in of_the_run.items() if text} or None


def _put_usage(value: Any, reading: Reading) -> None:
    reading.counts |= read_usage(decoded(value))


def _put_cost(value: Any, reading: Reading) -> None:
    reading.stated_cost = reading.stated_cost if (cost := as_cost(value)) is None else cost


def _put_tags(value: Any, reading: Reading) -> None:
    earlier = (reading.labels and reading.labels.tags) or ()
    reading.label(Labels(tags=(*earlier, *as_tags(value))[:MAX_ITEMS] or None))


def _put_requests(value: Any, reading: Reading) -> None:
    requests = named_requests(value)
    if len(requests) == 1 and reading.tool_call_id:
        requests = [{"id": reading.tool_call_id} | as_dict(requests[0])]
    replies = read_messages(as_items(reading.output)[:1], "assistant")
    if requests and not (replies and replies[0].tool_calls):
        text = replies[0].content if replies else None
        reading.output = [{"role": "assistant", "content": text, "tool_calls": requests}]


def _put_failure(value: Any, reading: Reading) -> None:
    reading.failed = as_flag(value) is not False
    reading.error = reading.error or ("" if reading.failed else None)
    reading.is_control_flow = not reading.failed


def _put_error(value: Any, reading: Reading) -> None:
    reading.failed, reading.error = True, to_text(value)


def _put_turn(value: Any, reading: Reading) -> None:
    if as_flag(value) is not False and not reading.role.splits:
        reading.play(splits="by_turn", begins="surely")


_OTHERS: dict[str, Callable[[Any, Reading], None]] = {
    "usage": _put_usage,
    "cost_usd": _put_cost,
    "tags": _put_tags,
    "tool_calls": _put_requests,
    "failed": _put_failure,
    "error": _put_error,
    "starts_turn": _put_turn,
}
FIELDS = (*_NAMES, *_CONTENT, *_COUNTS, *_DIMENSIONS, *_DECLARED, *_GISTS, *_OTHERS)
"""A rule sets its fields in this order, whatever their order in the file."""
