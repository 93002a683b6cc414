"""Claude Code and the Claude Agent SDK: log events, spans, or both. Each prompt is a run."""

import re
from typing import Any

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import CountNames, Dialect, Reading
from spanfold.mapping.scalars import as_count, as_flag, as_label, as_number, as_session, dig, first_of
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits

_EVENTS = ("user_prompt", "api_request", "api_error", "assistant_response", "tool_decision", "tool_result")
_MAIN_SOURCES = ("sdk", "repl_main_thread")
# Such as `agent:builtin:Explore`. Spans have dots for the colons.
_SUBAGENT = re.compile(r"agent[:.](?:\w+[:.])?(.+)")
# What stands in place of text while content is switched off.
_HIDDEN = "<REDACTED>"
_COUNTS = CountNames(
    {
        "input": ["input_tokens"],
        "output": ["output_tokens"],
        "cache_read": ["cache_read_tokens"],
        "cache_write": ["cache_creation_tokens"],
    }
)


def keeps(source: Source) -> bool:
    return source.name.removeprefix("claude_code.") in _EVENTS


def read(source: Source, reading: Reading) -> None:
    get, name = source.attributes.get, source.name.removeprefix("claude_code.")
    if name in ("user_prompt", "interaction"):
        reading.kind, reading.input = Kind.AGENT, _text(get("prompt") or get("user_prompt"))
        reading.play(ends_with_last_call=True)
    elif name in ("api_request", "api_error", "llm_request"):
        _read_call(source, reading)
    elif name == "assistant_response":
        reading.output, reading.request_model = _text(get("response")), get("model")
        reading.play(step_id=as_label(get("request_id")), is_final=True)
    elif name == "tool_decision" and not _is_denial(source):
        # A denied tool has no result, so its decision is its step. Any other only shows what is next.
        reading.play(asked_by=as_label(get("request_id")) or "")
    elif name in ("tool_result", "tool_decision", "tool"):
        _read_tool(source, reading)
    elif name in ("tool.execution", "tool.blocked_on_user"):
        reading.play(is_phase=True)
    if name == "api_error" or as_flag(get("success")) is False:
        reading.failed, reading.error = True, get("error") or ""
    elif _is_denial(source):
        reading.failed, reading.error = True, f"Permission denied ({as_label(get('source')) or 'unknown'})"
    if source.is_log and keeps(source):
        _read_event(source, reading)


def _read_event(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    reading.seconds = (as_number(get("duration_ms")) or 0) / 1000
    if reading.kind or reading.role.asked_by is None:
        reading.play(step=reading.kind or Kind.CHAT)
    if source.has_trace:
        return
    if prompt_id := as_label(get("prompt.id")):
        reading.home = f"claude-code prompt {prompt_id}"
    elif session := as_session(reading.session_id):
        # Older versions name no prompt.
        reading.home = f"claude-code session {session}"
        reading.play(splits="by_time", begins="surely" if reading.kind is Kind.AGENT else None)


def _read_call(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    reading.kind, reading.request_model = Kind.CHAT, reading.request_model or get("model")
    # The bare count is Anthropic's, which leaves out the cache.
    if "input" in (counts := _COUNTS.read(source.attributes)):
        counts["input"] += counts.get("cache_read", 0) + counts.get("cache_write", 0)
    reading.counts = counts | reading.counts
    reading.finish_reason = reading.finish_reason or get("stop_reason")
    reading.speed, reading.senders_cost = get("speed"), get("cost_usd")
    # The error's event comes only once the retries have run out.
    reading.play(is_final=source.name.endswith("api_error") or reading.finish_reason == "end_turn")
    is_long = get("cache_ttl") == "1h"
    if written := as_count(get("cache_creation_1h_tokens")) or (is_long and counts.get("cache_write")):
        reading.response = {"usage": {"cache_creation": {"ephemeral_1h_input_tokens": written}}}
    purpose = as_label(get("query_source") or get("query_source_safe"))
    if purpose and (subagent := _SUBAGENT.match(purpose)):
        reading.agent_name = get("agent.name") or subagent[1]
    reading.play(
        step_id=as_label(get("request_id")), is_aside=bool(purpose and not purpose.startswith(_MAIN_SOURCES))
    )


def _read_tool(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    # The events call every MCP tool `mcp_tool`.
    mcp_name = dig(decode_json(get("tool_parameters")), "mcp_tool_name")
    reading.kind, reading.tool_name = Kind.TOOL, reading.tool_name or mcp_name or get("tool_name")
    reading.tool_call_id = reading.tool_call_id or get("tool_use_id")
    details = {key: value for key in ("file_path", "full_command") if (value := get(key))}
    reading.input = reading.input or get("tool_input") or get("tool_parameters") or details or None
    for event in source.events:
        if event.name == "tool.output":
            reading.output = first_of(event.attributes, "output", "content") or event.attributes
    reading.play(step_id=as_label(reading.tool_call_id), asked_by=as_label(get("request_id")) or "")


def _is_denial(source: Source) -> bool:
    return source.attributes.get("decision") == "reject"


def _text(value: Any) -> Any:
    return None if value == _HIDDEN else value


_TRAITS = Traits(
    own_scopes=("com.anthropic.claude_code",),
    signs=(Sign(scope="com.anthropic.claude_code", name=r"claude_code\..+"),),
)
DIALECT = Dialect(read, scopes=("com.anthropic.claude_code",), keeps=keeps, traits=_TRAITS)
