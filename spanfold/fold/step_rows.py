"""A run's steps as rows for sums across runs. Their tokens and cost add up to the run's."""

from collections import Counter
from functools import lru_cache
from math import fsum

from more_itertools import map_reduce
from msgspec.structs import astuple

from spanfold.fold.agents import Agents
from spanfold.fold.calls import Call, agent_of, cost_of, doubts_in, latency_of
from spanfold.fold.failures import failure_rows
from spanfold.fold.scores import Scored
from spanfold.fold.totals import Totals
from spanfold.fold.tree import Node, Tree, duration_of
from spanfold.mapping.facts import CallFacts, Kind, Rates, Usage
from spanfold.model.doubts import Doubt, cost_is_partial, cost_is_uncertain
from spanfold.model.step_rows import (
    PARTLY_PRICED,
    PRICED,
    ROUGHLY_PRICED,
    UNPRICED,
    CallRow,
    NestedAgentRow,
    ScoreRow,
    StepRows,
    ToolRow,
)
from spanfold.model.trace import RunSummary

_LONGEST_MS = 2**32 - 1
_UNREPORTED = astuple(Usage())


def step_rows(
    run: RunSummary, tree: Tree, agents: Agents, calls: list[Call], totals: Totals, scores: list[Scored]
) -> StepRows:
    agent = run.agent_name
    call_rows = [_call_row(call, agent) for call in calls]
    call_rows += [_roll_up_row(node, facts, agent) for node in totals.roll_ups if (facts := node.facts.call)]
    tools = [node for node in tree.nodes if node.facts.tool_name is not None]
    # A run may state that it succeeded, though a step failed.
    is_stated = any(node.facts.is_stated for node in tree.roots)
    return StepRows(
        call_rows,
        [
            ToolRow(
                _acting(node) or agent,
                node.facts.tool_name or "",
                _status(node.facts.error),
                min(duration_of(node.facts), _LONGEST_MS),
            )
            for node in tools
        ],
        _nested_rows(agents, call_rows) if agents.others else (),
        failure_rows(tree, calls) if run.status != "success" or is_stated else (),
        _score_rows(scores, calls, tools) if scores else (),
    )


def _call_row(call: Call, runs_agent: str) -> CallRow:
    facts, cost, latency = call.facts, cost_of(call.facts), latency_of(call)
    return CallRow(
        agent_of(call, runs_agent),
        call.model_name,
        facts.provider or facts.likely_provider,
        "embeddings" if call.lead.kind is Kind.EMBEDDING else "chat",
        call.finish_reason,
        _status(call.error),
        latency and min(latency, _LONGEST_MS),
        facts.first_token_ms,
        None if cost is None else cost / 10**12,
        _pricing(cost, call.doubts),
        _in_one_text(facts.rates),
        *(astuple(facts.usage) if facts.usage else _UNREPORTED),
    )


def _pricing(cost: int | None, doubts: tuple[Doubt, ...]) -> int:
    if not (doubts and cost_is_partial(doubts)):
        return PRICED
    return UNPRICED if cost is None else ROUGHLY_PRICED if cost_is_uncertain(doubts) else PARTLY_PRICED


def _roll_up_row(node: Node, facts: CallFacts, runs_agent: str) -> CallRow:
    cost = cost_of(facts)
    return CallRow(
        node.agent or runs_agent,
        facts.response_model or facts.request_model,
        facts.provider or facts.likely_provider,
        "",
        None,
        "",
        None,
        None,
        None if cost is None else cost / 10**12,
        _pricing(cost, doubts_in(facts)),
        _in_one_text(facts.rates),
        *astuple(facts.usage or Usage()),
    )


def _nested_rows(agents: Agents, calls: list[CallRow]) -> list[NestedAgentRow]:
    durations: Counter[str] = Counter()
    for node in agents.others:
        durations[node.agent or ""] += duration_of(node.facts)
    priced = (call for call in calls if call.cost_usd is not None)
    costs = map_reduce(priced, lambda call: call.agent_name, lambda call: call.cost_usd or 0, fsum)
    outcomes = set(agents.children)
    return [
        NestedAgentRow(
            name,
            next((status for status in ("error", "degraded") if (name, status) in outcomes), "success"),
            min(duration, _LONGEST_MS),
            costs.get(name),
        )
        for name, duration in durations.items()
    ]


def _score_rows(scores: list[Scored], calls: list[Call], tools: list[Node]) -> list[ScoreRow]:
    of_calls = {node.facts.shown_id: place for place, call in enumerate(calls, 1) for node in call.spans}
    of_tools = {node.facts.shown_id: place for place, node in enumerate(tools, 1)}
    return [
        ScoreRow(
            score.name,
            score.value,
            score.passed,
            of_calls.get(step or "", 0),
            of_tools.get(step or "", 0),
            score.label or "",
        )
        for score, _, step, *_ in scores
    ]


def _acting(node: Node) -> str | None:
    return node.facts.stated_agent or node.agent


def _status(error: str | None) -> str:
    return "success" if error is None else "error"


@lru_cache(maxsize=1024)
def _in_one_text(rates: Rates | None) -> str:
    return f"{rates.input} {rates.cache_read} {rates.cache_write} {rates.output}" if rates else ""
