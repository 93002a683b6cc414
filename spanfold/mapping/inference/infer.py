"""The rules of inference, in their order."""

import re
from typing import Literal

from spanfold.mapping.attribute_names import OPERATION
from spanfold.mapping.content.envelopes import arguments
from spanfold.mapping.facts import Kind
from spanfold.mapping.inference.calls import fill_a_call, guess_a_call
from spanfold.mapping.inference.clues import Clues, failure_told
from spanfold.mapping.inference.inside import decoded
from spanfold.mapping.inference.meanings import counts_in, is_a_models_name, plainly
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_count, as_dict, as_label, first_of
from spanfold.mapping.source import Source
from spanfold.mapping.steps import is_a_step, read_step

# A database library has models too.
_AMBIGUOUS = ("model", "memory")
_CALLS, _UNDECIDED = (Kind.CHAT, Kind.EMBEDDING), (Kind.OTHER, Kind.WORKFLOW)
_COUNTS_TOKENS = re.compile(r"(?!.*(?:max|limit|budget|estimat|per|time))(?:.*[._])?to?k(?:en)?s?(?:[._].*)?")
_TELLS_OF_A_TOOL = re.compile(
    r"(?:.*[._])?(?:tool|(?:tool|function|fn)[._]call)(?:[._](?:name|args|arguments|input|result|output))?"
)
# A span's name with none of these words is its tool's own.
_IS_GENERAL = re.compile(
    r"(?:^|[\W_])(?:tool|function|fn|action|call|step|exec\w*|run|invoke)(?:$|[\W_])"
).search


def infer(source: Source, reading: Reading, may_guess_the_kind: bool = True) -> None:
    if source.attributes.get(OPERATION) == "create_agent":
        return
    clues = Clues(source)
    session = clues.found.get("session")
    if isinstance(session, str) and not (
        session.lstrip("-").isdecimal() or session.startswith("chatcmpl") or reading.session_id
    ):
        reading.session_id, reading.session_is_guessed = session, True
    was_undecided, failure = reading.kind in _UNDECIDED, failure_told(source)
    if may_guess_the_kind and was_undecided:
        _guess_the_kind(source, reading, clues, source.failure is not None or failure is not None)
    if reading.kind in _CALLS:
        fill_a_call(source, reading, clues)
    else:
        _fill_a_step(source, reading, clues)
    if reading.kind not in _UNDECIDED:
        reading.agent_name = reading.agent_name or clues.own.get("agent")
        if failure is not None and (was_undecided or not may_guess_the_kind) and not reading.failed:
            reading.failed, reading.error = True, failure
    if may_guess_the_kind and reading.kind in _UNDECIDED:
        reading.unread = _resemblance(clues)
    elif reading.kind in _CALLS and not (reading.counts or reading.response) and _has_counts(clues):
        reading.unread = "call"


def _guess_the_kind(source: Source, reading: Reading, clues: Clues, has_failed: bool) -> None:
    operation = str(source.attributes.get(OPERATION))
    word = operation if is_a_step(operation) else str(clues.own.get("kind")).lower()
    if reading.kind is Kind.OTHER and is_a_step(word) and word not in _AMBIGUOUS:
        metadata = as_dict(decoded(first_of(source.attributes, "metadata", "langchain.metadata")))
        read_step(reading, word, source.name.removeprefix(f"{operation} "), None, None, metadata)
        if reading.kind in (Kind.AGENT, Kind.TOOL):
            reading.play(is_tentative=True)
    if reading.kind not in _UNDECIDED or reading.span_type:
        return
    named = clues.named.kind if clues.named else None
    # A nameless span such as `tool.execute` is a tool only if it has a tool's name, arguments or result.
    is_a_tool = clues.kind_word == "tool" or (
        named is Kind.TOOL and (_tools_name(clues) or clues.found.keys() & {"sent", "produced"})
    )
    names_a_tool = as_label(clues.own.get("tool")) and "input" not in counts_in(clues.found)
    if (is_a_tool or names_a_tool) and not source.is_root:
        reading.kind, reading.agent_name, reading.tool_name = Kind.TOOL, None, source.name
        reading.play(is_tentative=True)
    elif clues.kind_word == "agent" or named is Kind.AGENT:
        if "input" not in counts_in(clues.found) or not guess_a_call(source, reading, clues, False):
            _guess_an_agent(reading, clues)
    elif not guess_a_call(source, reading, clues, has_failed) and as_label(clues.own.get("agent")):
        _guess_an_agent(reading, clues)


def _guess_an_agent(reading: Reading, clues: Clues) -> None:
    in_the_name = clues.named.name if clues.named and clues.named.kind is Kind.AGENT else None
    reading.kind = Kind.AGENT
    reading.agent_name = clues.found.get("agent") or in_the_name or clues.under("agent")
    reading.play(is_tentative=True, needs_a_step=True)


def _tools_name(clues: Clues) -> str | None:
    in_the_name = clues.named.name if clues.named and clues.named.kind is Kind.TOOL else None
    stated = clues.found.get("tool") or clues.under("tool") or in_the_name
    if not stated and _IS_GENERAL(plainly(clues.span_name[:100])):
        stated = clues.found.get("name") or clues.under("name", "function", "fn")
    return as_label(stated)


def _fill_a_step(source: Source, reading: Reading, clues: Clues) -> None:
    found, had_content = clues.found, reading.input or reading.output
    if reading.kind is Kind.TOOL:
        if reading.tool_name in (None, source.name):
            reading.tool_name = _tools_name(clues) or reading.tool_name
            reading.play(has_no_name=reading.tool_name in (None, source.name))
        reading.tool_call_id = reading.tool_call_id or found.get("call_id") or clues.under("call_id")
        sent = first_of(found, "sent", "request") or clues.under("args", "arguments", "params", "parameters")
        produced = first_of(found, "produced", "response") or clues.under("result")
    elif reading.kind is Kind.OTHER and not reading.span_type:
        # A plain span's `input` may be anything, so only a root's is taken for the run's.
        sent = first_of(found, "question", *("sent", "request") * source.is_root)
        produced = first_of(found, "answer", *("produced", "response") * source.is_root)
    else:
        if reading.agent_name == source.name:
            reading.agent_name = first_of(found, "agent", "name") or source.name
        sent = first_of(found, "question", "sent", "request") or clues.under("query", "task")
        produced = first_of(found, "answer", "produced", "response") or clues.under("result")
    reading.input = reading.input or arguments(decoded(sent))
    reading.output = reading.output or decoded(produced)
    is_guessed = reading.kind is Kind.OTHER or reading.role.needs_a_step
    reading.gist_is_guessed = is_guessed and not had_content and bool(reading.input or reading.output)


def _resemblance(clues: Clues) -> Literal["call", "tool"] | None:
    """Says what a span that stays unread looks like. The fold decides whether that is a doubt."""
    if is_a_models_name(clues.found.get("model")) or _has_counts(clues):
        return "call"
    is_named = clues.named is not None and clues.named.kind is Kind.TOOL
    keys = (key for key, value in clues.every.items() if type(value) is str and len(key) < 100)
    return "tool" if is_named or any(_TELLS_OF_A_TOOL.fullmatch(plainly(key)) for key in keys) else None


def _has_counts(clues: Clues) -> bool:
    keys = (key for key, value in clues.every.items() if len(key) < 100 and as_count(value))
    return any(counts_in(clues.found).values()) or any(_COUNTS_TOKENS.fullmatch(plainly(key)) for key in keys)
