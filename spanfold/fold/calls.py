"""Merges the records of one model call into that call."""

from dataclasses import dataclass

from msgspec.structs import replace

from spanfold.fold.grouping import Group, group_calls
from spanfold.fold.tree import Node, Tree, duration_of
from spanfold.mapping.facts import CallFacts, Facts, Kind, Usage
from spanfold.model.doubts import Doubt, known_doubts


@dataclass(slots=True)
class Call:
    lead: Facts
    """The span that gives the call its times; for a call with no span, its log record."""
    node: Node | None
    """The span of `lead`, or the span that the log record names."""
    spans: list[Node]
    """Nearest the provider first, which is the order in which they are believed."""
    wrappers: list[Node]
    logs: list[Facts]
    facts: CallFacts
    question: str | None
    answer: str | None
    error: str | None
    finish_reason: str | None
    doubts: tuple[Doubt, ...] = ()
    """`sum_usage` sets these."""
    asked_for: tuple[Node, ...] = ()
    """The tools that it asked for, where no record has its reply and only their own steps show that."""

    @property
    def records(self) -> list[Facts]:
        return [node.facts for node in self.spans] + self.logs + [node.facts for node in self.wrappers]

    @property
    def model_name(self) -> str | None:
        return self.facts.response_model or self.facts.request_model


def agent_of(call: Call, runs_agent: str) -> str:
    acting = call.node and call.node.agent
    return (
        call.lead.agent_name or acting if call.lead.is_stated else acting or call.lead.agent_name
    ) or runs_agent


def latency_of(call: Call) -> int | None:
    """Milliseconds, or None for a stated call that has no times at all."""
    lead, latency = call.lead, duration_of(call.lead)
    return None if lead.is_stated and lead.stated_duration_ms is None and not latency else latency


def find_calls(tree: Tree, logs: list[Facts]) -> list[Call]:
    """The calls come in start order."""
    seen_finishes = dict(node.facts.seen_finish for node in tree.nodes if node.facts.seen_finish)
    calls = [_merge(group, tree, seen_finishes) for group in group_calls(tree, logs)]
    calls.sort(key=lambda call: (call.lead.start, call.lead.duration, call.lead.span_id, call.lead.record_id))
    return calls


def cost_of(call: CallFacts) -> int | None:
    """The cost is in picodollars."""
    if call.stated_cost is not None:
        return call.stated_cost
    if call.usage is None or call.rates is None:
        return call.senders_cost
    return call.rates.price_of(call.usage) + (call.surcharge or 0)


def doubts_of(call: Call) -> tuple[Doubt, ...]:
    """Why `cost_of` may not be what the call cost."""
    facts, usage = call.facts, call.facts.usage
    is_half_reported = usage and (
        usage.input is None or (usage.output is None and call.lead.kind is Kind.CHAT)
    )
    is_priced_by_us = facts.stated_cost is None and facts.rates and call.error is None
    if is_priced_by_us and (is_half_reported or _hides_earlier_calls(call)):
        return known_doubts((*doubts_in(facts), "no_tokens"))
    return doubts_in(facts)


def _hides_earlier_calls(call: Call) -> bool:
    """A client that runs the tools itself calls the model again after each, and reports the last call."""
    if not (call.spans and call.spans[0].children) or call.finish_reason != "stop" or call.facts.tool_names:
        return False
    own = call.spans[0].facts
    inside = (child.facts for child in call.spans[0].children)
    return any(each.kind is Kind.TOOL and each.scope == own.scope and each.end < own.end for each in inside)


def doubts_in(facts: CallFacts) -> tuple[Doubt, ...]:
    """The doubts that follow from a call's or a roll-up's own figures."""
    if facts.stated_cost is None and not (facts.usage and facts.rates):
        return () if facts.senders_cost else ("no_price",) if facts.usage else ("no_tokens",)
    return known_doubts((*facts.doubts, "unpriced_charge")) if facts.has_unpriced_part else facts.doubts


def _merge(group: Group, tree: Tree, seen_finishes: dict[str, str]) -> Call:
    lead, spans = group.lead, group.spans
    if len(spans) == 1 and not group.logs and not group.wrappers:
        facts = lead.call or CallFacts()
        call = Call(lead, spans[0], spans, [], [], facts, lead.question, lead.answer, lead.error, None)
    else:
        call = _merge_records(group, tree)
    if group.is_in_a_wrappers_cost and call.facts.usage:
        call.facts = replace(call.facts, stated_cost=0, doubts=(), has_unpriced_part=False)
    reason = call.facts.finish_reason or seen_finishes.get(call.facts.response_id or "")
    if call.error is not None:
        reason = reason or "error"
    elif call.facts.tool_names and reason in (None, "stop"):
        # Gemini and the Responses API say "stop" when they ask for tools.
        reason = "tool_calls"
    elif reason == "tool_calls" and call.node and not call.facts.tool_names:
        call.asked_for = tuple(child for child in call.node.children if child.facts.kind is Kind.TOOL)
        call.facts.tool_names = tuple(tool.facts.tool_name or "" for tool in call.asked_for)
    call.finish_reason = reason
    return call


def _merge_records(group: Group, tree: Tree) -> Call:
    spans = sorted(group.spans, key=lambda node: (-node.depth, -node.facts.start, node.facts.duration))
    own = [node.facts for node in spans]
    wrappers = [node.facts for node in group.wrappers]
    details = [log for log in group.logs if log.kind is not Kind.OTHER]
    messages = [log for log in group.logs if log.kind is Kind.OTHER]
    records = own + details + messages + wrappers
    told = [record.call for record in records if record.call]
    direct = [record.call for record in own + details if record.call]
    counted = [call for call in direct if call.usage]
    facts = CallFacts(
        request_model=next((call.request_model for call in told if call.request_model), None),
        response_model=next((call.response_model for call in told if call.response_model), None),
        provider=next((call.provider for call in told if call.provider), None),
        likely_provider=next((call.likely_provider for call in told if call.likely_provider), None),
        response_id=next((call.response_id for call in told if call.response_id), None),
        finish_reason=next((call.finish_reason for call in told if call.finish_reason), None),
        tool_names=next((call.tool_names for call in told if call.tool_names), ()),
        tool_keys=next((call.tool_keys for call in told if call.tool_names), ()),
        usage=_merge_usage([call.usage for call in counted if call.usage]),
        stated_cost=next((call.stated_cost for call in told if call.stated_cost is not None), None),
        senders_cost=next((call.senders_cost for call in counted + direct if call.senders_cost), None),
        first_token_ms=_first_token_ms(records, group.lead),
    )
    _merge_prices(facts, counted + told)
    lead = group.lead
    asked = own + details + messages[::-1] + wrappers
    return Call(
        lead,
        tree.by_id.get(lead.span_id),
        spans,
        group.wrappers,
        group.logs,
        facts,
        next((record.question for record in asked if record.question), None),
        next((record.answer for record in records if record.answer), None),
        _error_of(own + details),
        None,
    )


def _first_token_ms(records: list[Facts], lead: Facts) -> int | None:
    """A second tracer counts from its own span's start, so its time may fall after the call's end."""
    for record in records:
        time = record.call.first_token_ms if record.call else None
        if time is not None and not (record.is_a_guest and time > duration_of(lead)):
            return time
    return None


def _error_of(records: list[Facts]) -> str | None:
    """A message says more than the error's type, which is all that some clients send."""
    failed = [record for record in records if record.error is not None]
    told = [record for record in failed if record.error not in ("", record.error_type)]
    return (told or failed)[0].error if failed else None


def _merge_prices(merged: CallFacts, told: list[CallFacts]) -> None:
    believed = [call for call in told if call.seller_is_certain] or told
    priced = next((call for call in believed if call.rates), None)
    if priced:
        # The record that knows the seller may not be the one that knows the tier or the speed.
        same_seller = (call for call in told if call.rates and call.provider == priced.provider)
        priced = max((priced, *same_seller), key=lambda call: call.terms_weight)
        merged.rates = priced.rates
    if not priced or merged.stated_cost is not None:
        return
    of_the_usage = (doubt for call in told for doubt in call.doubts if doubt == "unread_usage")
    # Another record may have the cache counts that this one lacks.
    has_cache = merged.usage and merged.usage.cache_read is not None
    own = (doubt for doubt in priced.doubts if not (has_cache and doubt == "no_tokens"))
    merged.doubts = known_doubts((*own, *of_the_usage))
    itemised = next(
        (call for call in told if call.surcharge is not None and call.rates == merged.rates), None
    )
    if itemised:
        merged.surcharge, merged.has_unpriced_part = itemised.surcharge, itemised.has_unpriced_part
    else:
        # A surcharge at another seller's rates cannot be used, but shows that something is missing.
        merged.has_unpriced_part = any(call.has_unpriced_part or call.surcharge for call in told)


def _merge_usage(reports: list[Usage]) -> Usage | None:
    if len(reports) <= 1:
        return reports[0] if reports else None

    def first(name: str) -> int | None:
        return next((count for report in reports if (count := getattr(report, name)) is not None), None)

    read, written, reasoning = first("cache_read"), first("cache_write"), first("reasoning")
    sent, produced = first("input"), first("output")
    # Take a whole from the report that gave its part, so that the part cannot exceed it.
    if cached := (read or 0) + (written or 0):
        sent = max(
            cached, *(report.input or 0 for report in reports if report.cache_read or report.cache_write)
        )
    if reasoning:
        produced = next(report.output for report in reports if report.reasoning == reasoning)
    return Usage(sent, produced, read, written, reasoning)
