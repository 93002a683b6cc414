"""How a run ended, what it was asked, and what it answered."""

from collections.abc import Iterable
from itertools import pairwise
from operator import attrgetter
from typing import Any

from spanfold.fold.agents import Agents
from spanfold.fold.calls import Call
from spanfold.fold.tree import Node, Tree
from spanfold.mapping.facts import Facts, Kind, call_key
from spanfold.model.trace import RunStatus


def status_of(tree: Tree, agents: Agents, calls: list[Call]) -> tuple[RunStatus, str | None]:
    failed = [node for node in tree.nodes if node.facts.error is not None]
    if failed and (fatal_call := _fatal_call(tree, calls)):
        return "error", fatal_call.error or None
    if not failed:
        return "degraded" if any(call.error is not None for call in calls) else "success", None
    # Only the agent's last invocation decides, so that a retry can save the run. When the true root is
    # another service's, the last span that entered this one stands for it.
    deciding = (
        agents.own[-1:]
        + _last_handoff(tree, agents, calls)
        + (tree.roots or sorted(tree.entries, key=lambda entry: entry.facts.end)[-1:])
    )
    fatal = [node for node in deciding if node.facts.error is not None]
    if not fatal:
        return "degraded", None
    return "error", next((node.facts.error for node in fatal + failed[::-1] if node.facts.error), None)


def _fatal_call(tree: Tree, calls: list[Call]) -> Call | None:
    last = next((call for call in reversed(calls) if not (call.node and call.node.is_aside)), None)
    if not last or last.error is None:
        return None
    is_fatal = any(
        node.facts.role.ends_with_last_call or (not node.is_aside and _repeats_the_error(node.facts, last))
        for node in tree.nodes
    )
    return last if is_fatal else None


def _repeats_the_error(facts: Facts, call: Call) -> bool:
    """Some frameworks catch a model's error, and give its message as their answer."""
    return facts.answer is not None and facts.answer in (call.error, (call.error or "").partition(": ")[2])


def _last_handoff(tree: Tree, agents: Agents, calls: list[Call]) -> list[Node]:
    """The agent that took the run over from its own, if nothing else went on to answer."""
    if not agents.own or (last := agents.outermost[-1]).facts.start < agents.own[-1].facts.end:
        return []
    went_on = any(call.lead.start > last.facts.end for call in calls)
    return [] if went_on or first_set(_spans_around(tree, last), "answer") else [last]


def user_input_of(tree: Tree, agents: Agents, chats: list[Call]) -> str | None:
    if entry := agents.entry:
        # A call before the agent starts, such as a guardrail's, has a question of its own.
        chats = [call for call in chats if call.lead.end > entry.facts.start] or chats
        chats = [call for call in chats if call.node and call.node.agent == entry.agent] or chats
    around = _spans_around(tree, entry or (chats[0].node if chats else None))
    text: str | None = (
        first_set(around, "question") or first_set(chats, "question") or first_set(around, "raw_input")
    )
    return text


def final_output_of(tree: Tree, agents: Agents, chats: list[Call], status: RunStatus) -> str | None:
    agent = max(agents.outermost, key=lambda node: node.facts.end, default=None)
    if agent:
        # A call after the agent has answered, such as a judge's, is not the answer.
        chats = [call for call in chats if call.lead.start <= agent.facts.end or _is_of(call, agent)] or chats
        if others := {node.agent for node in agents.outermost} - {agent.agent}:
            chats = [call for call in chats if not (call.node and call.node.agent in others)] or chats
    last = max(reversed(chats), key=lambda call: call.lead.end, default=None)
    around = _spans_around(tree, agent or (last.node if last else None))
    if last and last.error is not None:
        around = [facts for facts in around if not _repeats_the_error(facts, last)]
    last_answer = last.answer if last and status != "error" else None
    text: str | None = first_set(around, "answer") or last_answer or first_set(around, "raw_output")
    return text


def first_of_several_turns(
    tree: Tree, chats: list[Call], question: str | None, answer: str | None
) -> Call | None:
    """If the run would pair one turn's question with a later turn's answer, gives the first turn's last call.

    An agent may write in the user's role too, so calls below one agent or around a tool are one turn.
    """
    if not any(facts.earlier_question for call in chats[1:] for facts in call.records) or not question:
        return None
    for call, following in pairwise(chats):
        if call.question != question or not call.node or not following.node:
            return None
        if any(facts.earlier_question == call_key(question) for facts in following.records):
            shared = {*call.node.path_from_top()}.intersection(following.node.path_from_top())
            between = (
                node for node in tree.nodes if call.lead.end <= node.facts.start <= following.lead.start
            )
            is_one_turn = (
                any(node.facts.kind is Kind.AGENT or node.facts.answer for node in shared)
                or any(node.facts.kind is Kind.TOOL for node in between)
                or answer == call.answer
            )
            return None if is_one_turn else call
    return None


def _is_of(call: Call, agent: Node) -> bool:
    """A root that only starts the work ends before the calls below it."""
    return call.node is not None and call.node.top is agent and not agent.facts.answer


def _spans_around(tree: Tree, node: Node | None) -> list[Facts]:
    """The spans that may state the run's input and output, outermost first, and guesses last."""
    path = node.path_from_top() if node else []
    if not path or path[0] not in tree.entries:
        # A service that the agent has called is an entry too, and is not around it.
        around = (top for top in tree.entries if not path or top.facts.start <= path[0].facts.start)
        path = (tree.roots or [*around])[:1] + path
    spans = [step.facts for step in path if step.facts.kind is not Kind.CHAT]
    return sorted(spans, key=attrgetter("gist_is_guessed"))


def first_set(items: Iterable[object], field: str) -> Any:
    for item in items:
        if value := getattr(item, field):
            return value
    return None
