"""The keys in a run's row by which a trace that tells of the same calls finds it. `joins` then decides."""

from xxhash import xxh32_intdigest

from spanfold.fold.calls import Call
from spanfold.fold.structure import Structure
from spanfold.mapping.facts import Facts
from spanfold.model.record import Sighting, to_micros
from spanfold.model.trace import RunSummary

# Two tracers of one call take their times a moment apart, and perhaps in two processes.
SLACK_NS = 10**9
# Some servers reuse ids, so an id only names a response that is near in time.
POLL_REACH_NS, SCORE_REACH_NS = 3600 * 10**9, 14 * 86_400 * 10**9
# Ollama draws its short ids from a thousand. One of this length is never given twice.
_UNIQUE_ID_CHARS = 20
# A framework that has tools from several MCP servers puts the server's name before the tool's.
_AFTER_A_SERVER = "__"


def sighting_of(run_id: bytes, summary: RunSummary, run: Structure) -> Sighting | None:
    is_bare = has_only_calls(run)
    ids = [key_of(call.facts.response_id) for call in run.calls if call.facts.response_id]
    likenesses = [key for call in run.calls for key in likeness_keys(call, is_bare)]
    scopes = {call.lead.scope for call in run.calls}
    if summary.tool_names and (tools := shareable_tools(run)):
        likenesses += {tool_key(tool) for tool in tools}
        scopes = scopes or {tool.scope for tool in tools}
    reach = POLL_REACH_NS if is_bare and any(map(has_a_unique_id, run.calls)) else 0
    if run.has_roles:
        asked = [session_key(facts.role.asks_session) for facts in run.records if facts.role.asks_session]
        is_a_prompt = summary.session_id and any(facts.role.step for facts in run.records)
        ids += asked + ([session_key(summary.session_id or "")] if is_a_prompt else [])
        reach = POLL_REACH_NS if asked else reach
    if run.remarks and (scores := scores_of_other_runs(run)):
        ids += {key_of(response_of(score) or "") for score in scores}
        reach = SCORE_REACH_NS
    if not (keys := ids + likenesses):
        return None
    started, ended = to_micros(summary.started_at), to_micros(summary.ended_at)
    tracer = key_of("\0".join(sorted(scopes))) | 1 if scopes else 0
    return Sighting(run_id, tracer, reach // 1000, started, ended, is_bare or has_only_tools(run), keys, ids)


def has_only_calls(run: Structure) -> bool:
    """A provider's client makes such a trace when it is traced by itself."""
    return not (run.agents.outermost or run.posted or tools_of(run))


def has_only_tools(run: Structure) -> bool:
    """An MCP server makes such a trace when its caller's context does not reach it."""
    return not (run.calls or run.agents.outermost or run.posted)


def tools_of(run: Structure) -> list[Facts]:
    return [node.facts for node in run.tree.nodes if node.facts.tool_name is not None]


def shareable_tools(run: Structure) -> list[Facts]:
    """The tool executions that another trace may tell of too."""
    tools = tools_of(run)
    return (
        tools
        if has_only_tools(run)
        else [each for each in tools if _AFTER_A_SERVER in (each.tool_name or "")]
    )


def scores_of_other_runs(run: Structure) -> list[Facts]:
    own = {None, *(call.facts.response_id for call in run.calls)}
    return [remark for remark in run.remarks if remark.scores and response_of(remark) not in own]


def likeness_keys(call: Call, is_bare: bool) -> list[int]:
    """These find a call where one of its two tracers has no response id."""
    facts, usage = call.facts, call.facts.usage
    keys = [key_of(f"{usage.input} {usage.output}")] if usage else []
    if call.question and (is_bare or not usage):
        keys.append(key_of(call.question))
    if call.error is not None and not usage:
        keys.append(key_of(f"failed {facts.request_model}"))
    return keys


def has_a_unique_id(call: Call) -> bool:
    return len(call.facts.response_id or "") >= _UNIQUE_ID_CHARS


def response_of(remark: Facts) -> str | None:
    return remark.call.response_id if remark.call else None


def tool_key(tool: Facts) -> int:
    return key_of(f"tool {(tool.tool_name or '').rpartition(_AFTER_A_SERVER)[2]}")


def session_key(session_id: str) -> int:
    return key_of(f"session {session_id}")


def key_of(text: str) -> int:
    return xxh32_intdigest(text.encode(errors="replace"))
