"""Reads a span that no dialect knows, by what its attributes' names and payloads plainly say.

All that it finds is tentative, and the fold keeps it only beside a real model call. So an ordinary span
never becomes a run.
"""

from typing import Any

from spanfold.mapping.attribute_meanings import COUNTS, by_meaning
from spanfold.mapping.attribute_names import OPERATION
from spanfold.mapping.content.envelopes import arguments
from spanfold.mapping.content.flattened import flattened_messages
from spanfold.mapping.content.json_values import decode_json, unquoted
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads.responses import read_response
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_count, as_dict, as_label, dig, first_of
from spanfold.mapping.source import Source
from spanfold.mapping.steps import is_a_step, read_step
from spanfold.otlp.values import Attributes

# A database library has models too.
_AMBIGUOUS = ("model", "memory")


def read_unknown(source: Source, reading: Reading) -> None:
    found = by_meaning(source.attributes)
    # Every way of counting tokens has this word in it.
    has_tokens = source.mentions(b"oken")
    if not (found or has_tokens) or source.attributes.get(OPERATION) == "create_agent":
        return
    if isinstance(session := found.get("session"), str) and not (session.isdecimal() or reading.session_id):
        reading.session_id, reading.session_is_guessed = session, True
    operation = str(source.attributes.get(OPERATION))
    word = operation if is_a_step(operation) else str(found.get("kind")).lower()
    if reading.kind is Kind.OTHER and is_a_step(word) and word not in _AMBIGUOUS:
        metadata = as_dict(decode_json(first_of(source.attributes, "metadata", "langchain.metadata")))
        read_step(reading, word, source.name.removeprefix(f"{operation} "), None, None, metadata)
        reading.play(is_tentative=reading.kind in (Kind.AGENT, Kind.TOOL))
    kind = reading.kind
    if kind in (Kind.CHAT, Kind.EMBEDDING) or (has_tokens and kind in (Kind.OTHER, Kind.WORKFLOW)):
        _read_call(source, reading, found)
    if reading.kind is Kind.TOOL or reading.span_type or reading.kind in (Kind.AGENT, Kind.WORKFLOW):
        _read_step(source, reading, found)


def counts_in(found: Attributes) -> dict[str, int]:
    return {name: count for name in COUNTS if (count := as_count(found.get(name))) is not None}


def read_cache_counts(source: Source, reading: Reading) -> None:
    """Many emitters follow the conventions for a call's input and output, and name its cache as they like."""
    stated = counts_in(by_meaning(source.attributes))
    reading.counts = {
        name: stated[name] for name in ("cache_read", "cache_write") if name in stated
    } | reading.counts


def _read_step(source: Source, reading: Reading, found: Attributes) -> None:
    reading.input = reading.input or arguments(_value(found.get("sent")))
    reading.output = reading.output or _value(found.get("produced"))
    if reading.kind is Kind.TOOL:
        reading.tool_name = (
            (reading.tool_name != source.name and reading.tool_name)
            or first_of(found, "tool", "name")
            or reading.tool_name
        )
        reading.tool_call_id = reading.tool_call_id or found.get("call_id")
    elif reading.agent_name == source.name:
        reading.agent_name = first_of(found, "agent", "name") or source.name


def _read_call(source: Source, reading: Reading, found: Attributes) -> None:
    """It is a call if it says so, if it holds a provider's response, or if it has a model and its tokens."""
    counts, response = counts_in(found) | reading.counts, None
    for value in source.attributes.values():
        if type(value) is dict or (type(value) is str and value[:1] in "{[" and "oken" in value):
            value = _value(value)
            if (reply := read_response(value)) and reply.counts:
                response = value
            elif "input" not in counts:
                counts = read_usage(dig(value, "usage") or value) or counts
    model = reading.request_model or as_label(unquoted(found.get("model")))
    model = model or dig(decode_json(found.get("parameters")), "model")
    if reading.kind not in (Kind.CHAT, Kind.EMBEDDING):
        if not response and not ((model or reading.response_model) and {"input", "output"} <= counts.keys()):
            return
        reading.kind, reading.agent_name = Kind.CHAT, None
        reading.play(is_tentative=True)
    reading.counts, reading.request_model, reading.response = counts, model, reading.response or response
    reading.provider = reading.provider or found.get("provider")
    reading.finish_reason = reading.finish_reason or found.get("finish_reason")
    sent, produced = (
        flattened_messages(source.attributes, f"gen_ai.{side}.messages.") for side in ("input", "output")
    )
    reading.input = reading.input or sent or _value(first_of(found, "sent", "request"))
    reading.output = (
        reading.output or produced or response or _value(first_of(found, "produced", "response")) or None
    )


def _value(attribute: Any) -> Any:
    value = unquoted(attribute)
    is_typed = isinstance(value, dict) and value.keys() == {"type", "value"}
    return value["value"] if is_typed else value
