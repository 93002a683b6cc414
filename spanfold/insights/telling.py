"""Makes a run's story from its records."""

import re
from contextlib import suppress
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from spanfold.fold.calls import cost_of
from spanfold.fold.detail.content import fill_call, tools_in
from spanfold.fold.detail.library import Library
from spanfold.fold.detail.tool_calls import CallContent, closing_results, join_tool_calls, tool_content
from spanfold.insights.plans import Plan, PlannedCall
from spanfold.insights.story import ModelCall, Part, Story, ToolUse
from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.model.message import Message
from spanfold.model.trace import LlmCallRecord, ToolCallRecord

# A tracer that hides content sends such a word in its place.
_HIDDEN = re.compile(r"[_<\[]{1,2}(?:redacted|scrubbed|hidden)[_>\]]{1,2}", re.IGNORECASE).fullmatch
_sorted_json = msgspec.json.Encoder(order="sorted").encode


def tell(plans: list[Plan], library: Library) -> list[Story]:
    texts: dict[str, str] = {}
    return [_Teller(plan, library, texts).story() for plan in plans]


class _Teller:
    def __init__(self, plan: Plan, library: Library, texts: dict[str, str]) -> None:
        """`texts` makes each text one object, however many prompts repeat it."""
        self._plan, self._library, self._texts = plan, library, texts

    def story(self) -> Story:
        plan, library = self._plan, self._library
        filled = [
            fill_call(each.record, each.call.records, library)
            if all(facts in library for facts in each.call.records)
            else CallContent(each.record, [])
            for each in plan.calls
        ]
        contents = {
            node: tool_content(records, library) if node.facts in library else (None, None, None)
            for node, records in plan.tools.items()
        }
        join_tool_calls(
            [(content, each.call) for content, each in zip(filled, plan.calls, strict=True)], contents
        )
        uses = {
            node.facts.shown_id: ToolUse(
                span_id=node.facts.shown_id,
                call_id=None,
                name=node.facts.tool_name or "",
                start=node.facts.start / 10**9,
                arguments=self._spelled(arguments),
                result=self._spelled(result),
                error=node.facts.error,
            )
            for node, (_, arguments, result) in contents.items()
        }
        calls, without_spans = [*map(self._call, plan.calls)], []
        for place, (call, each) in enumerate(zip(calls, plan.calls, strict=True)):
            following = plan.calls[place + 1].record if place + 1 < len(calls) else None
            for asked in each.record.tool_calls:
                use = self._use(asked, call, following)
                if ran := uses.get(asked.span_id or ""):
                    ran.arguments = use.arguments if ran.arguments is None else ran.arguments
                    ran.result = ran.result if use.result is None else use.result
                elif use.result is not None or not uses:
                    without_spans.append(use)
        return Story(plan.run, calls, sorted([*uses.values(), *without_spans], key=lambda use: use.start))

    def _use(self, asked: ToolCallRecord, call: ModelCall, following: LlmCallRecord | None) -> ToolUse:
        result = self._spelled(asked.result)
        if result is None and following and _is_answered_with_nothing(asked, following.rendered_input or []):
            result = ""
        return ToolUse(
            span_id=call.span_id,
            call_id=call.call_id,
            name=asked.tool_name,
            start=call.end,
            arguments=self._spelled(asked.args),
            result=result,
            error=(asked.error_message or "") if asked.status == "error" else None,
        )

    def _call(self, planned: PlannedCall) -> ModelCall:
        record, call = planned.record, planned.call
        usage, limit = call.facts.usage, record.max_output_tokens
        is_at_its_limit = bool(limit) and not record.finish_reason and record.output_tokens == limit
        told = ModelCall(
            span_id=record.span_id if record.span_id == record.id else None,
            call_id=record.id,
            agent_name=record.agent_name or "",
            model_name=record.model_name or "",
            start=call.lead.start / 10**9,
            end=call.lead.end / 10**9,
            usage=usage,
            rates=call.facts.rates,
            picodollars=cost_of(call.facts),
            counts_the_cache=bool(usage and (usage.cache_read, usage.cache_write) != (None, None))
            or any(facts.call and facts.call.omits_an_empty_cache for facts in call.records),
            has_failed=call.error is not None,
            is_aside=planned.is_aside,
            is_cut_off=record.finish_reason == "length" or is_at_its_limit,
            answer=(record.output and record.output.content) or call.answer,
            asked_for=tuple(each.tool_name for each in record.tool_calls),
            is_skipped=record.rendered_input is None,
        )
        messages = record.rendered_input or []
        is_whole = not record.content_truncated and not any(_HIDDEN(each.content or "") for each in messages)
        if is_whole and any(each.content or each.tool_calls for each in messages):
            tools = tools_in(
                [facts for facts in call.records + planned.agent if facts in self._library], self._library
            )
            told.offered = {each.name: self._once(to_text(each._asdict())) for each in tools}
            told.prompt = [Part("tools", self._once("\n".join(told.offered.values())))] if tools else []
            told.prompt += self._parts(messages)
            told.settings = self._spelled(record.parameters or None) or ""
        return told

    def _parts(self, messages: list[Message]) -> list[Part]:
        parts, names = [], {}
        for message in messages:
            texts, name = [message.content or ""], None
            for request in reversed(message.tool_calls):
                names[request.id] = name = request.name
            texts += (f"{request.name} {to_text(request.arguments)}" for request in message.tool_calls)
            texts += (f"[{each.modality} {_digest(each.data or each.uri or '')}]" for each in message.media)
            if message.role == "tool":
                name = names.get(message.tool_call_id) or message.name
            role = "system" if message.role == "developer" else message.role
            parts.append(Part(role, self._once("\n".join(filter(None, texts))), name))
        return parts

    def _spelled(self, value: Any) -> str | None:
        if (value := decode_json(value)) is None or isinstance(value, str):
            return value and self._once(value)
        with suppress(TypeError, ValueError, OverflowError, RecursionError):
            return self._once(_sorted_json(value).decode())
        return to_text(value)

    def _once(self, text: str) -> str:
        return self._texts.setdefault(text, text)


def _is_answered_with_nothing(asked: ToolCallRecord, sent: list[Message]) -> bool:
    """An empty result counts only where other messages show that content was recorded."""
    own = (each for each in closing_results(sent) if asked.id and each.tool_call_id == asked.id)
    return any(not (each.content or each.media) for each in own) and any(each.content for each in sent)


def _digest(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="replace"))
