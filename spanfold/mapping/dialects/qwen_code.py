"""Qwen Code. Its spans follow the conventions, and by default only its log events have the content."""

from spanfold.mapping.content.gist import last_part_asked
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_flag, as_label, as_number
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits

_EVENTS = {
    "qwen-code.api_request": Kind.CHAT,
    "qwen-code.api_response": Kind.CHAT,
    "qwen-code.api_error": Kind.CHAT,
    "qwen-code.tool_call": Kind.TOOL,
}
# What the span of each hook says where none is set up.
_NO_HOOK = "hook runner returned no output without error detail"


def keeps(source: Source) -> bool:
    return source.name in _EVENTS


def read(source: Source, reading: Reading) -> None:
    if source.is_log and keeps(source):
        _read_event(source, reading)
    reading.is_control_flow = source.name == "qwen-code.hook" and source.failure == _NO_HOOK
    if reading.kind is Kind.TOOL:
        reading.play(step_id=as_label(reading.tool_call_id))
    elif reading.kind is Kind.CHAT:
        reading.play(step_id=as_label(reading.response_id))
        reading.question = last_part_asked(reading.input)


def _read_event(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    reading.kind, reading.seconds = _EVENTS[source.name], (as_number(get("duration_ms")) or 0) / 1000
    reading.play(step=reading.kind)
    reading.failed = source.name == "qwen-code.api_error" or as_flag(get("success")) is False
    reading.error = get("error.message") or ""
    if reading.kind is Kind.TOOL:
        reading.tool_name, reading.tool_call_id = get("function_name"), get("call_id")
        reading.input = get("function_args")
        reading.play(asked_by=as_label(get("response_id")) or "")
    else:
        reading.request_model, reading.response_id = get("model"), get("response_id")
        reading.counts = read_usage(source.attributes)
        reading.input, reading.output = reading.decode(get("request_text")), get("response_text")


_TRAITS = Traits(own_scopes=("qwen-code",), signs=(Sign(scope="qwen-code", name=r"qwen-code\..+"),))
DIALECT = Dialect(read, scopes=("qwen-code",), keeps=keeps, traits=_TRAITS)
