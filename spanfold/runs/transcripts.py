"""A run's conversation from its first call to its last, with each message once."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from spanfold.fold.calls import agent_of
from spanfold.mapping.facts import Kind
from spanfold.model.message import Message
from spanfold.model.trace import LlmCallRecord
from spanfold.runs.reading import Runs

CALLS_A_PAGE = 25


class Passage(NamedTuple):
    """What one model call added."""

    number: int
    """The call's place among the run's chat calls, from 1."""
    call: LlmCallRecord
    messages: list[Message]


class Transcripts:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def page(self, workspace: str, trace_id: str, offset: int) -> tuple[list[Passage], int]:
        """The calls from that one on, and how many there are. Only one call's history is held at a time."""
        run = self._runs.find(workspace, trace_id)
        chats = [call for call in run.calls if call.lead.kind is Kind.CHAT]
        shown = chats[offset : offset + CALLS_A_PAGE]
        # Each agent's last call before the page has all that the agent had said until then.
        latest = {agent_of(call, ""): call for call in chats[:offset]}
        seen: Counter[int] = Counter()
        for agent in latest.keys() & {agent_of(call, "") for call in shown}:
            _new_in(self._runs.call_alone(run, latest[agent]), seen)
        passages = []
        for number, call in enumerate(shown, offset + 1):
            messages = _new_in(record := self._runs.call_alone(run, call), seen)
            passages.append(Passage(number, replace(record, rendered_input=None), messages))
        return passages, len(chats)


def _new_in(call: LlmCallRecord, seen: Counter[int]) -> list[Message]:
    """Counts them as seen. A message that was really said twice is new the second time too."""
    new, here = [], Counter[int]()
    for message in (*(call.rendered_input or ()), *filter(None, [call.output])):
        # An answer may come back in the history without its ids or its reasoning.
        digest = hash(
            (message.role, (message.content or "").strip(), *(each.name for each in message.tool_calls))
        )
        here[digest] += 1
        if here[digest] > seen[digest] or message is call.output:
            new.append(message)
    seen |= here
    return new
