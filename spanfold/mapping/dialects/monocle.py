"""Monocle: numbered entities in the attributes, and the content and the tokens in span events."""

from typing import Any

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.content.reprs import decode_repr
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, as_label, as_list, dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits

# `inference.modelapi` is the client's span inside `inference.framework`, and no further call.
_KINDS = {
    "inference": Kind.CHAT,
    "inference.framework": Kind.CHAT,
    "agentic.invocation": Kind.AGENT,
    "agentic.tool.invocation": Kind.TOOL,
}


def read(source: Source, reading: Reading) -> None:
    get, events = source.attributes.get, {event.name: event.attributes for event in source.events}
    reading.session_id = reading.session_id or get("scope.agentic.session")
    span_type = as_label(get("span.type")) or ""
    if span_type == "agentic.turn" or span_type in _KINDS:
        reading.kind = _KINDS.get(span_type, Kind.OTHER)
    sent, produced = dig(events, "data.input", "input"), dig(events, "data.output", "response")
    # A failed step has its error here.
    produced = produced if source.failure is None else None
    if reading.kind is Kind.CHAT:
        reading.provider = (as_label(get("entity.1.type")) or "").removeprefix("inference.")
        reading.address, reading.request_model = get("entity.1.inference_endpoint"), get("entity.2.name")
        reading.counts = read_usage(events.get("metadata")) or reading.counts
        reading.finish_reason = dig(events, "metadata", "finish_reason")
        reading.input, reading.output = _messages(sent, "user"), _messages(produced, "assistant")
    elif reading.kind is Kind.TOOL:
        reading.tool_name, reading.input, reading.output = get("entity.1.name"), decode_repr(sent), produced
    elif reading.kind is Kind.AGENT:
        reading.agent_name, reading.output = get("entity.1.name"), produced
        reading.input = dig(as_list(decode_json(sent)), -1) or sent
    elif span_type == "retrieval":
        reading.span_type, reading.input, reading.output = "retrieval", sent, produced


def _messages(value: Any, role: str) -> list[dict[str, Any]]:
    """Each is JSON whose one key is the role, or else bare text."""
    messages = []
    for item in filter(None, value if isinstance(value, list) else [value]):
        fields = as_dict(decode_json(item))
        speaker, content = next(iter(fields.items())) if len(fields) == 1 else (role, item)
        parts = decode_json(content)
        is_a_request = "tool_call" in (dig(parts, "type"), dig(parts, 0, "type"))
        messages.append({"role": speaker, "content": parts if is_a_request else content})
    return messages


_TRAITS = Traits(
    namespaces=("monocle", "monocle_apptrace", "inference", "last", "scope"),
    signs=(Sign(scope="monocle_apptrace", attributes=("monocle_apptrace.",)),),
)
DIALECT = Dialect(read, scopes=("monocle_apptrace",), traits=_TRAITS)
