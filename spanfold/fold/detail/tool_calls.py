"""Joins each tool that a model asked for to its execution and its result."""

import re
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from spanfold.fold.calls import Call
from spanfold.fold.detail.library import Library
from spanfold.fold.run import FoldedRun
from spanfold.fold.tree import Node, milliseconds
from spanfold.mapping.content.json_values import decode_json, unquoted
from spanfold.mapping.content.messages import tool_output
from spanfold.mapping.facts import Facts, Kind
from spanfold.mapping.scalars import as_count, as_dict, as_label
from spanfold.model.message import Message, ToolRequest
from spanfold.model.record import to_micros
from spanfold.model.trace import LlmCallRecord, ToolCallRecord

# Bounds on each search, so that a run of thousands of calls joins in linear time.
_PARALLEL_EXECUTIONS = 64
_LATER_CALLS = 32


ToolContent = tuple[str | None, Any, Any]


class CallContent(NamedTuple):
    record: LlmCallRecord
    posted_tools: list[Any]


@dataclass(slots=True, eq=False)
class _Execution:
    facts: Facts
    call_id: str | None
    arguments: Any
    result: Any
    claimed: bool = False


def executions(run: FoldedRun) -> dict[Node, list[Facts]]:
    """Each tool's step, with the records for `tool_content`."""
    logs = defaultdict(list)
    for log in run.logs:
        logs[log.span_id].append(log)
    tools = (node for node in run.tree.nodes if node.facts.kind is Kind.TOOL)
    return {node: [node.facts, *logs[node.facts.span_id]] for node in tools}


def join_tool_calls(calls: list[tuple[CallContent, Call]], content: Mapping[Node, ToolContent]) -> None:
    """The calls are in start order. Of the messages that they were sent, only `closing_results` count."""
    records = [filled.record for filled, _ in calls]
    for (record, _), call in calls:
        for node in call.asked_for:
            call_id, arguments, _ = content.get(node, (None, None, None))
            record.output = record.output or Message("assistant")
            record.output.tool_calls.append(ToolRequest(call_id, node.facts.tool_name or "", arguments))
    requested_ids = {
        request.id for record in records if record.output for request in record.output.tool_calls
    }
    waiting: dict[tuple[str, str], deque[_Execution]] = defaultdict(deque)
    for node, (call_id, arguments, result) in content.items():
        # Gemini's ids in messages are not those on the spans, and many emitters send none.
        key = (
            ("id", call_id)
            if call_id and call_id in requested_ids
            else ("name", _plain(node.facts.tool_name or ""))
        )
        waiting[key].append(_Execution(node.facts, call_id, arguments, result))
    for index, ((record, posted_tools), _) in enumerate(calls):
        requests = record.output.tool_calls if record.output else []
        later = records[index + 1 : index + 1 + _LATER_CALLS] if requests else []
        record.tool_calls = [_join(request, record, later, waiting) for request in requests]
        if posted_tools:
            _add_posted(record, posted_tools)


def tool_content(records: list[Facts], library: Library) -> ToolContent:
    """An execution's call id, arguments and result, from its span and from the events that tell of it."""
    told = [facts for facts in records[1:] if facts.kind is Kind.TOOL and facts in library]
    readings = [library[facts].reading for facts in (*told, records[0])]
    call_id, arguments, result = (
        next((value for reading in readings if (value := getattr(reading, name)) is not None), None)
        for name in ("tool_call_id", "input", "output")
    )
    return as_label(call_id), decode_json(arguments), tool_output(unquoted(result))


def _add_posted(record: LlmCallRecord, entries: list[Any]) -> None:
    """A posted call lists its tools with whole results, where their spans have only previews."""
    unmatched: dict[str, deque[ToolCallRecord]] = defaultdict(deque)
    for joined in record.tool_calls:
        unmatched[joined.tool_name].append(joined)
    for entry in map(as_dict, entries):
        name = as_label(entry.get("tool_name")) or "unknown"
        if not unmatched[name]:
            record.tool_calls.append(ToolCallRecord(id=None, tool_name=name, args=entry.get("args")))
            unmatched[name].append(record.tool_calls[-1])
        joined = unmatched[name].popleft()
        joined.id = joined.id or as_label(entry.get("id"))
        joined.tool_version = as_label(entry.get("tool_version"))
        if entry.get("result") is not None:
            joined.result = entry["result"]
        if entry.get("status") in ("success", "error"):
            joined.status = entry["status"]
        if (latency := as_count(entry.get("latency_ms"))) is not None:
            joined.latency_ms = latency


def _join(
    request: ToolRequest,
    record: LlmCallRecord,
    later: list[LlmCallRecord],
    waiting: dict[tuple[str, str], deque[_Execution]],
) -> ToolCallRecord:
    joined = ToolCallRecord(id=request.id, tool_name=request.name, args=request.arguments)
    queue = waiting.get(("id", request.id or "")) or waiting.get(("name", _plain(request.name)))
    if queue and (execution := _claim(queue, request, to_micros(record.started_at) * 1000)):
        facts = execution.facts
        joined.id = joined.id or execution.call_id
        joined.result = execution.result
        joined.status = "success" if facts.error is None else "error"
        joined.error_message = facts.error or None
        joined.latency_ms = milliseconds(facts.duration)
        joined.span_id = facts.shown_id
    if joined.result is None:
        joined.result = _result_sent_back(request, later)
    return joined


def _claim(queue: deque[_Execution], request: ToolRequest, asked_at: int) -> _Execution | None:
    while queue and (queue[0].claimed or queue[0].facts.start < asked_at):
        queue.popleft()
    candidates = [execution for execution in islice(queue, _PARALLEL_EXECUTIONS) if not execution.claimed]
    if not candidates:
        return None
    # Parallel calls of one tool may start in any order.
    execution = next((each for each in candidates if each.arguments == request.arguments), candidates[0])
    execution.claimed = True
    return execution


def _result_sent_back(request: ToolRequest, later: list[LlmCallRecord]) -> Any:
    """The result as the next call of the conversation received it."""
    for record in later:
        for message in reversed(closing_results(record.rendered_input or [])):
            if message.tool_call_id == request.id and (request.id or message.name == request.name):
                return decode_json(message.content)
    return None


def closing_results(messages: list[Message]) -> list[Message]:
    """Only the latest results: ids such as `search_0` recur in every turn."""
    latest: list[Message] = []
    for message in reversed(messages):
        if message.role == "tool":
            latest.append(message)
        elif latest or message.role == "assistant":
            break
    return latest[::-1]


def _plain(name: str) -> str:
    """CrewAI shows the model `Delegate work` as `delegate_work`."""
    return re.sub(r"[\W_]+", "", name).lower()
