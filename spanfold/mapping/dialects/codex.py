"""Codex: log events, spans, or both. Each prompt is a run."""

import re

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import CountNames, Dialect, Reading
from spanfold.mapping.scalars import (
    as_count,
    as_dict,
    as_flag,
    as_label,
    as_number,
    as_session,
    dig,
    first_of,
)
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits
from spanfold.mapping.vocabulary import is_a_lasting_refusal

_STEPS = {
    "codex.user_prompt": Kind.AGENT,
    "codex.api_request": Kind.CHAT,
    "codex.agent_response": Kind.CHAT,
    "codex.tool_decision": Kind.OTHER,
    "codex.tool_result": Kind.TOOL,
}
_STREAM_EVENTS = ("codex.sse_event", "codex.websocket_event")
# In the lines of the form `Name: value` that stand before a command's own output.
_FAILED_COMMAND = re.compile(r"(?:[\w ]+: .*\n){0,4}(?:Process exited with code|Exit code:) -?[1-9]")
_EVENT_COUNTS = CountNames(
    {
        "input": ["input_token_count"],
        "output": ["output_token_count"],
        "cache_read": ["cached_token_count"],
        "cache_write": ["cache_write_token_count"],
        "reasoning": ["reasoning_token_count"],
    }
)
_SPAN_COUNTS = CountNames({"reasoning": ["codex.usage.reasoning_output_tokens"]})


def keeps(source: Source) -> bool:
    """Of a stream's many events, only the one with its usage, or with its failure."""
    attributes = source.attributes
    if source.name in _STREAM_EVENTS:
        return "input_token_count" in attributes or bool(attributes.get("error.message"))
    # It also asks the provider for other things, such as its list of models.
    return source.name in _STEPS and str(attributes.get("endpoint")) != "/models"


def read(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    reading.session_id = reading.session_id or get("conversation.id")
    if source.is_log:
        _read_event(source, reading)
    elif source.name == "session_task.turn":
        reading.kind, reading.session_id = Kind.AGENT, reading.session_id or get("thread.id")
        reading.play(ends_with_last_call=True)
    elif source.name == "try_run_sampling_request":
        reading.kind, reading.request_model = Kind.CHAT, get("model")
        reading.play(is_in_a_prompt=True)
    elif source.name == "handle_responses" and reading.counts:
        reading.kind, reading.counts = Kind.CHAT, _SPAN_COUNTS.read(source.attributes) | reading.counts
    elif get("codex.tool.phase") == "dispatch":
        reading.kind, reading.tool_name, reading.tool_call_id = Kind.TOOL, get("tool_name"), get("call_id")
        reading.play(step_id=as_label(get("call_id")), asked_by="")


def _read_event(source: Source, reading: Reading) -> None:
    get, step = source.attributes.get, _STEPS.get(source.name, Kind.CHAT)
    reading.kind = step
    reading.play(step=step or None)
    if source.name not in _STREAM_EVENTS:
        reading.seconds = (as_number(get("duration_ms")) or 0) / 1000
    if step is Kind.AGENT:
        reading.input = None if get("prompt") == "[REDACTED]" else get("prompt")
        reading.play(ends_with_last_call=True)
    elif step is Kind.TOOL:
        reading.tool_name, reading.tool_call_id = get("tool_name"), get("call_id")
        reading.input, reading.output = get("arguments"), get("output")
        # A command counts as a success for Codex if it could be started.
        reading.failed = as_flag(get("success")) is False or bool(_FAILED_COMMAND.match(str(get("output"))))
        reading.error = get("output") or ""
        reading.play(step_id=as_label(get("call_id")), asked_by="", asks_session=_subagent_of(source))
    elif step is Kind.OTHER:
        reading.play(asked_by="")
    else:
        _read_call(source, reading)
    if conversation := as_session(reading.session_id):
        session = f"codex conversation {conversation}"
        if not source.has_trace:
            reading.home = session
            reading.play(splits="by_time", begins="surely" if step is Kind.AGENT else None)
        elif step is Kind.AGENT:
            # Even with spans switched on, the events with the usage have no trace id.
            reading.continues_session = session


def _subagent_of(source: Source) -> str | None:
    """A subagent's id is that of its conversation."""
    get = source.attributes.get
    if get("tool_name") == "spawn_agent":
        return as_session(dig(decode_json(get("output")), "agent_id"))
    if get("tool_name") == "send_input":
        return as_session(first_of(as_dict(decode_json(get("arguments"))), "target", "id"))
    return None


def _read_call(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    reading.request_model, reading.counts = get("model"), _EVENT_COUNTS.read(source.attributes)
    reading.service_tier = get("service_tier")
    if source.name == "codex.agent_response":
        reading.kind, reading.output = Kind.OTHER, get("response")
    status = as_count(get("http.response.status_code")) or 0
    reading.play(is_final=source.name == "codex.agent_response" or is_a_lasting_refusal(status))
    if get("error.message") or status >= 400:
        reading.failed, reading.error = True, get("error.message") or f"HTTP {status}"


_TRAITS = Traits(
    own_scopes=("codex",), signs=(Sign(scope="codex", attributes=("codex.",), value=("target", "codex_")),)
)
DIALECT = Dialect(read, scopes=("codex",), keeps=keeps, traits=_TRAITS)
