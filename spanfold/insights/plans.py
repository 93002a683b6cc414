"""Which of a run's records its story is told from. A long run repeats its history, so a few calls will do."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

from spanfold.fold.calls import Call
from spanfold.fold.detail.content import agent_around
from spanfold.fold.detail.outline import outline_call
from spanfold.fold.detail.tool_calls import executions
from spanfold.fold.run import FoldedRun
from spanfold.fold.tree import Node
from spanfold.mapping.facts import Facts, Kind
from spanfold.model.trace import LlmCallRecord, RunSummary

# The first and the last call are read even if they pass the budget by this factor.
_FOR_THE_ENDS = 4


@dataclass(slots=True)
class PlannedCall:
    record: LlmCallRecord
    call: Call
    agent: list[Facts]
    """The agent's span, which may list the tools."""
    is_aside: bool


@dataclass(slots=True)
class Plan:
    """Its nodes have no links, so that a deep run can be sent to another process."""

    run: RunSummary
    calls: list[PlannedCall]
    tools: dict[Node, list[Facts]]
    record_ids: set[int]
    size: int


def plan_for(run: FoldedRun, sizes: Mapping[int, int], most_bytes: int) -> Plan:
    """The calls and the tools each get `most_bytes`."""
    alone = cache(lambda node: Node(node.facts))
    chats = [call for call in run.calls if call.lead.kind is Kind.CHAT]
    calls = [
        PlannedCall(
            outline_call(call, run),
            replace(
                call,
                node=None,
                spans=[*map(alone, call.spans)],
                wrappers=[*map(alone, call.wrappers)],
                asked_for=tuple(map(alone, call.asked_for)),
            ),
            agent_around(call),
            bool(call.node and call.node.is_aside),
        )
        for call in chats
    ]
    tools = {alone(node): records for node, records in executions(run).items()}
    chosen: set[int] = set()

    def take(steps: Iterable[list[Facts]], room: int) -> int:
        for records in steps:
            new = {facts.record_id for facts in records if facts.record_id} - chosen
            if (size := sum(sizes.get(record_id, 0) for record_id in new)) <= room:
                chosen.update(new)
                room -= size
        return room

    ends = (each.call.records + each.agent for each in calls[:1] + calls[-1:])
    used = most_bytes * _FOR_THE_ENDS - take(ends, most_bytes * _FOR_THE_ENDS)
    take(_by_their_interest(calls), max(most_bytes - used, most_bytes // 2))
    take(sorted(tools.values(), key=lambda records: sizes.get(records[0].record_id, 0)), most_bytes)
    return Plan(run.row.summary, calls, tools, chosen, sum(sizes.get(each, 0) for each in chosen))


def _by_their_interest(calls: list[PlannedCall]) -> Iterator[list[Facts]]:
    """A call that missed the cache, or is as long as the one before it, is read together with that one."""

    def is_telling(earlier: LlmCallRecord, later: LlmCallRecord) -> bool:
        sent = earlier.input_tokens or 0
        return sent == later.input_tokens or (later.cache_read_tokens or 0) < sent / 2

    yield from (a.call.records + b.call.records for a, b in pairwise(calls) if is_telling(a.record, b.record))
    yield from (each.call.records + each.agent for each in calls)
