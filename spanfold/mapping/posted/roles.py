"""What each posted span and call really is. The SDK's integrations use `agent` and `tool` loosely."""

import re
from datetime import UTC, datetime
from typing import Any

from spanfold.mapping.scalars import as_count, as_dict, as_label
from spanfold.mapping.vocabulary import provider_name
from spanfold.model.posted import PostedCall, PostedRun, PostedSpan

# LangChain's run ids, which the SDK passes on, are UUIDs of version 7.
_UUID7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f-]{17}")
# Such as `agent.run` and `Crew.kickoff`: an operation, not somebody's name.
_OPERATION = re.compile(r"\w+(\.\w+)+|create_agent .*")
_GRAPH_MODEL_NODES = ("model", "agent")
_LAST = datetime.max.replace(tzinfo=UTC)


class Roles:
    def __init__(self, run: PostedRun) -> None:
        spans, calls = run.spans or [], run.llm_calls or []
        self._run = run
        self._spans = {span.id: span for span in spans if span.id is not None}
        self.is_langchain = any(span.attributes == {} and _UUID7.fullmatch(str(span.id)) for span in spans)
        self._asked_for = {
            as_label(tool.get("tool_name")) for call in calls for tool in call.tool_calls or ()
        }
        self._graphs = {span.parent_span_id for span in spans if span.name in _GRAPH_MODEL_NODES}
        self._tool_holders = {span.parent_span_id for span in spans if span.span_type == "tool"}
        self._generations = {span.parent_span_id for span in spans if _is_named(span, "generation:")}
        agents = [span for span in spans if span.span_type == "agent"]
        self._own_name = self._name_of(min(agents, key=self._outermost_first)) if agents else None

    def acts_as(self, span: PostedSpan, posted: dict[str, Any]) -> str | None:
        """The name of the tool that the span runs, or of the other agent that it stands for."""
        # A run that was read from Spanfold's API says so itself.
        if span.span_type == "tool":
            return as_label(posted["tool_name"]) if "tool_name" in posted else self._tool(span)
        if span.span_type != "agent":
            return None
        if stated := as_label(posted.get("agent_name")):
            return stated
        name = self._name_of(span)
        return self._run.agent_name if name and name == self._own_name else name

    def cache_is_on_top(self, call: PostedCall, posted: dict[str, Any]) -> bool:
        """Anthropic's own count of input leaves out the cache, and the SDK passes on what it was given."""
        provider = provider_name(call.provider)
        is_claude = "claude" in (call.model_name or "").lower() and provider in (None, "aws", "google")
        if provider != "anthropic" and not is_claude:
            return False
        # Counts that came by way of an instrumentor or the OpenAI Agents SDK have the cache added already.
        span = self._spans.get(call.span_id or "")
        if span and (_is_named(span, f"llm:{call.model_name}") or span.id in self._generations):
            return False
        whole = (as_count(call.input_tokens) or 0) + (as_count(call.output_tokens) or 0)
        # So have those of a run that was read from Spanfold's API.
        return not ("operation" in posted and posted.get("total_tokens") == whole)

    def _tool(self, span: PostedSpan) -> str | None:
        name = (span.name or "tool").removeprefix("execute_tool ")
        # The SDK types as a tool every LangChain step with the word in its name, such as LangGraph's `tools`.
        is_step = (self.is_langchain and "tool" in name.lower()) or (
            name == "tools" and span.id is not None and span.id in self._tool_holders
        )
        return None if is_step and name not in self._asked_for else name

    def _name_of(self, span: PostedSpan) -> str | None:
        if declared := as_label(as_dict(span.attributes).get("decimal.agent")):
            return declared
        name = span.name or ""
        # It also types every other step as an agent. Only a graph with a model node of its own is one.
        if self.is_langchain and (span.id not in self._graphs or name == "LangGraph"):
            return None
        if name in _GRAPH_MODEL_NODES or _OPERATION.fullmatch(name):
            return None
        return name.removeprefix("invoke_agent").strip() or None

    def _outermost_first(self, span: PostedSpan) -> tuple[bool, datetime]:
        above, steps = self._spans.get(span.parent_span_id or ""), 0
        while above and above.span_type != "agent" and steps < 32:
            above, steps = self._spans.get(above.parent_span_id or ""), steps + 1
        return above is not None, span.started_at or _LAST


def _is_named(span: PostedSpan, prefix: str) -> bool:
    return span.span_type == "llm" and (span.name or "").startswith(prefix)
