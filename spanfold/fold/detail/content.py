"""Adds messages, attributes and events to a run's outline."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from spanfold.fold.calls import Call
from spanfold.fold.detail.library import Library
from spanfold.fold.detail.outline import outline_call, outline_span, steps
from spanfold.fold.detail.tool_calls import CallContent, executions, join_tool_calls, tool_content
from spanfold.fold.run import FoldedRun
from spanfold.fold.tree import Node
from spanfold.mapping.content.documents import read_documents
from spanfold.mapping.content.gist import answer_in, excerpt, question_in
from spanfold.mapping.content.json_values import decode_cut_json, decode_json, to_text
from spanfold.mapping.content.media import json_without_media
from spanfold.mapping.content.messages import as_items, read_message, read_messages
from spanfold.mapping.content.reprs import is_opaque
from spanfold.mapping.content.tools import tool_definitions
from spanfold.mapping.facts import Facts, Kind
from spanfold.mapping.interpret import read_parameters
from spanfold.mapping.payloads.requests import settings_in
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_count, as_dict, as_flag, as_list, as_number, dig, first_of
from spanfold.model.message import Message, ToolDefinition
from spanfold.model.record import from_micros
from spanfold.model.trace import (
    PREVIEW_CHARS,
    LlmCallRecord,
    RunTrace,
    SpanEvent,
    SpanLink,
    TraceSpan,
)

# How many later spans and calls are read to find what one call's tools returned.
_LOOK_AHEAD_SPANS = 100
_LOOK_AHEAD_CALLS = 4
# The longest that the SDK sends.
_POSTED_PREVIEW_CHARS = 2000
_EVENTS, _LINKS = TypeAdapter(list[SpanEvent]), TypeAdapter(list[SpanLink])


def add_content(trace: RunTrace, run: FoldedRun, library: Library) -> None:
    """`trace` is the run's outline."""
    for span, records in zip(trace.spans, records_of_spans(run), strict=True):
        fill_span(span, records, library)
    calls = zip(trace.llm_calls, run.calls, strict=True)
    _join_tools([(fill_call(record, call.records, library), call) for record, call in calls], run, library)
    trace.session_metadata = session_metadata(run, library)


def records_of_spans(run: FoldedRun) -> list[list[Facts]]:
    """For each span of the outline, its own record and then its log records."""
    logs = defaultdict(list)
    for log in run.logs + run.remarks:
        logs[log.span_id].append(log)
    return [[node.facts, *logs[node.facts.span_id]] for node in steps(run)]


def session_metadata(run: FoldedRun, library: Library) -> dict[str, Any]:
    return as_dict(dig(library[run.posted].reading.posted_object, "session_metadata")) if run.posted else {}


def records_for_step(run: FoldedRun, node: Node | None, calls: list[Call]) -> set[int]:
    """The ids of the records that `span_with_content` and `calls_with_content` read."""
    needed = [node.facts, *_logs_of(run, node.facts.span_id)] if node else []
    if calls:
        later = [call for call in run.calls if call.lead.start > calls[-1].lead.start][:_LOOK_AHEAD_CALLS]
        needed += [record for call in calls + later for record in call.records]
        needed += agent_around(calls[0])
        tools = [each.facts for each in run.tree.nodes if each.facts.kind is Kind.TOOL]
        tools = [tool for tool in tools if tool.start >= needed[0].start][:_LOOK_AHEAD_SPANS]
        tool_ids = {tool.span_id for tool in tools}
        needed += tools + [log for log in run.logs if log.span_id in tool_ids]
    return {record.record_id for record in needed}


def span_with_content(run: FoldedRun, node: Node, library: Library) -> TraceSpan:
    span = outline_span(node, run)
    fill_span(span, [node.facts, *_logs_of(run, node.facts.span_id)], library)
    return span


def calls_with_content(run: FoldedRun, calls: list[Call], library: Library) -> list[LlmCallRecord]:
    filled = {
        id(call): (fill_call(outline_call(call, run), call.records, library), call)
        for call in run.calls
        if all(facts in library for facts in call.records)
    }
    _join_tools(list(filled.values()), run, library)
    return [filled[id(call)][0].record for call in calls]


def _join_tools(calls: list[tuple[CallContent, Call]], run: FoldedRun, library: Library) -> None:
    tools = {node: records for node, records in executions(run).items() if node.facts in library}
    join_tool_calls(calls, {node: tool_content(records, library) for node, records in tools.items()})


def tools_offered(call: Call, library: Library) -> list[ToolDefinition]:
    return tools_in(call.records + agent_around(call), library)


def tools_in(records: list[Facts], library: Library) -> list[ToolDefinition]:
    found = (
        tool_definitions(library[facts].source.attributes, library[facts].reading.request)
        for facts in records
    )
    return next(filter(None, found), [])


def agent_around(call: Call) -> list[Facts]:
    """Some frameworks list an agent's tools once, on its own span."""
    above = call.node.path_from_top() if call.node else []
    return [node.facts for node in above if node.facts.kind is Kind.AGENT][-1:]


def _logs_of(run: FoldedRun, span_id: bytes) -> list[Facts]:
    return [log for log in run.logs + run.remarks if log.span_id == span_id]


def calls_of(run: FoldedRun, span_id: bytes) -> list[Call]:
    return [
        call
        for call in run.calls
        if call.lead.span_id == span_id
        or any(node.facts.span_id == span_id for node in call.spans)
        or (call.lead.posted and call.lead.parent_id == span_id)
    ]


def fill_span(span: TraceSpan, records: list[Facts], library: Library) -> None:
    facts, *logs = records
    entry = library[facts]
    span.attributes = entry.source.attributes
    span.resource = entry.source.origin.resource
    span.links = entry.links
    span.events = [
        SpanEvent(event.name, from_micros(event.time // 1000), event.attributes)
        for event in entry.source.events
    ]
    for log in logs:
        source = library[log].source
        span.events.append(
            SpanEvent(source.name, from_micros(log.start // 1000), source.attributes, source.body)
        )
    reading = entry.reading
    if (posted := reading.posted_object) is not None:
        _fill_posted_span(span, posted, reading)
        return
    if facts.kind is Kind.CHAT:
        question = next((record.question for record in [facts, *logs[::-1]] if record.question), None)
        answer = next((record.answer for record in [facts, *logs] if record.answer), None)
    elif span.span_type == "tool" and facts.kind in (Kind.TOOL, Kind.OTHER):
        _, span.input, span.output = tool_content([facts, *logs], library)
        question, answer = _as_text(span.input), _as_text(span.output)
    else:
        span.input = reading.input or facts.question or reading.input
        span.output = read_documents(reading.output) if span.span_type == "retrieval" else reading.output
        question = question_in(span.input) or _as_text(span.input)
        answer = answer_in(span.output) or _as_text(span.output)
    span.input_preview, span.output_preview = excerpt(question, PREVIEW_CHARS), excerpt(answer, PREVIEW_CHARS)


def _fill_posted_span(span: TraceSpan, posted: dict[str, Any], reading: Reading) -> None:
    span.attributes, span.resource = as_dict(posted.get("attributes")), as_dict(posted.get("resource"))
    if reading.posted and reading.posted.scope is not None:
        span.input, span.output = reading.input, reading.output
        span.input_preview = _as_text(posted.get("input_preview"))
        span.output_preview = _as_text(posted.get("output_preview"))
        with suppress(ValidationError):
            span.events = _EVENTS.validate_python(posted.get("events")) + (span.events or [])
            span.links = _LINKS.validate_python(posted.get("links"))
        return
    span.input, span.output = decode_json(reading.input), decode_json(reading.output)
    span.input_preview, span.output_preview = (
        excerpt(_as_text(first_of(posted, f"{side}_preview", side)), _POSTED_PREVIEW_CHARS)
        for side in ("input", "output")
    )


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json_without_media(to_text(value))


def fill_call(record: LlmCallRecord, records: list[Facts], library: Library) -> CallContent:
    """All but its tools, which are joined to it later."""
    # A span or a details event holds a whole conversation. Message events hold one turn each.
    wholes = [
        library[facts] for facts in records if facts.kind is not Kind.OTHER or facts.log_position is None
    ]
    turns = [library[log].reading for log in records if log.log_position and log.kind is Kind.OTHER]
    readings = [entry.reading for entry in wholes]
    sent, sent_from = _conversation(readings, turns, "input", "user")
    outputs, outputs_from = _conversation(readings, turns, "output", "assistant")
    system, system_cut = decode_cut_json(next((entry.system for entry in readings if entry.system), None))
    record.rendered_input = _instructions(system, sent) + sent
    record.output, record.other_outputs = next(iter(outputs), None), outputs[1:]
    record.content_truncated = system_cut or any(reading.truncated for reading in sent_from + outputs_from)
    parameters: dict[str, Any] = {}
    for entry in reversed(wholes):
        parameters |= settings_in(entry.reading.request) | read_parameters(entry.source)
    parameters = {
        name: value for name, value in parameters.items() if not (value is None or is_opaque(value))
    }
    if any(reading.output_type == "json" for reading in readings):
        parameters.setdefault("response_format", {"type": "json_object"})
    posted = next((reading.posted_object for reading in readings if reading.posted_object), None)
    if record.time_to_first_token_ms is not None and not posted:
        parameters.setdefault("stream", True)
    record.parameters = parameters
    record.temperature = as_number(parameters.get("temperature"))
    record.max_output_tokens = as_count(
        first_of(parameters, "max_tokens", "max_output_tokens", "max_completion_tokens")
    )
    record.streaming = as_flag(parameters.get("stream"))
    return CallContent(record, as_list(dig(posted, "tool_calls")))


def _conversation(
    wholes: list[Reading], turns: list[Reading], side: str, role: str
) -> tuple[list[Message], list[Reading]]:
    """The messages from one source only, since the others repeat them, and that source.

    The first that has content and was not cut short wins.
    """
    best: tuple[tuple[bool, bool, bool], list[Message], list[Reading]] = ((False, False, False), [], [])
    for readings in [[whole] for whole in wholes] + [turns]:
        messages = read_messages(
            [item for reading in readings for item in as_items(getattr(reading, side))], role
        )
        has_content = any(message.content or message.tool_calls or message.media for message in messages)
        rank = (
            has_content,
            bool(messages),
            bool(messages) and not any(reading.truncated for reading in readings),
        )
        if all(rank):
            return messages, readings
        if rank > best[0]:
            best = (rank, messages, readings)
    return best[1], best[2] or wholes


def _instructions(system: Any, messages: list[Message]) -> list[Message]:
    """System instructions that were sent apart, unless the messages have them too."""
    if not system:
        return []
    if isinstance(dig(system, 0, "role"), str):
        system = [message.content for message in read_messages(system, "system")]
    elif isinstance(system, dict):
        system = system.get("parts") or to_text(system)
    instructions = read_message({"role": "system", "parts": system}, "system")
    present = [message.content for message in messages if message.role in ("system", "developer")]
    repeated = [*present, "\n".join(filter(None, present))]
    return [message for message in instructions if message.content and message.content not in repeated]
