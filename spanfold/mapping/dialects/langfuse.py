"""Langfuse's SDKs: everything is under `langfuse.observation.*`."""

from typing import Any

from spanfold.mapping.content.json_values import decode_json, unquoted
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_cost, as_count, as_dict, as_label, as_list, dig
from spanfold.mapping.source import Source
from spanfold.mapping.steps import DEFAULT_NAMES, read_step
from spanfold.mapping.traits import Traits
from spanfold.mapping.usage_keys import key_named, parts_in

_PREFIX = "langfuse.observation."
_METADATA = (
    "lc_agent_name",
    "langgraph_node",
    "ls_provider",
    "ls_model_name",
    "tool_call_id",
    "finish_reason",
)


def read(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    reading.session_id = reading.session_id or get("langfuse.session.id")
    # A trace that the application has not named takes the name of its first step.
    if (named := get("langfuse.trace.name")) != source.name and not str(named).startswith(DEFAULT_NAMES):
        reading.trace_name = named
    word = get(_PREFIX + "type") or ("generation" if get(_PREFIX + "model.name") else "span")
    if word == "span" and reading.kind is not Kind.OTHER:
        return
    # Version 3 sends the values bare, and later ones as JSON.
    metadata = as_dict(decode_json(get(_PREFIX + "metadata")))
    metadata |= {key: unquoted(value) for key in _METADATA if (value := get(f"{_PREFIX}metadata.{key}"))}
    sent, produced = (
        unquoted(reading.decode(get(_PREFIX + side) or get(f"langfuse.trace.{side}")))
        for side in ("input", "output")
    )
    name = (word == "span" and get("langfuse.trace.name")) or source.name
    read_step(reading, word, name, sent, produced, metadata)
    if get(_PREFIX + "level") == "ERROR":
        reading.failed, reading.error = True, get(_PREFIX + "status_message") or ""
    if reading.kind in (Kind.CHAT, Kind.EMBEDDING):
        _read_call(source, reading, metadata)


def parameters(source: Source) -> dict[str, Any]:
    stated = as_dict(decode_json(source.attributes.get(_PREFIX + "model.parameters")))
    return {key: value for key, value in stated.items() if value not in (None, "Infinity")}


def _read_call(source: Source, reading: Reading, metadata: dict[str, Any]) -> None:
    get = source.attributes.get
    reading.response_model = get(_PREFIX + "model.name") or reading.response_model
    reading.finish_reason = reading.finish_reason or metadata.get("finish_reason")
    usage = as_dict(decode_json(get(_PREFIX + "usage_details")))
    reading.counts = read_usage(usage) or _own_counts(usage) or reading.counts
    costs = as_dict(decode_json(get(_PREFIX + "cost_details")))
    stated = [
        cost
        for cost in map(as_cost, [costs["total"]] if "total" in costs else costs.values())
        if cost is not None
    ]
    # The SDK itself writes a cost of 0 on a call that failed.
    if any(stated) or (stated and not reading.failed and source.failure is None):
        reading.stated_cost = as_cost(sum(stated))
    if isinstance(reading.input, list):
        reading.input = _as_sent(reading.input)
    elif isinstance(messages := dig(reading.input, "messages"), list):
        reading.input = reading.input | {"messages": _as_sent(messages)}


def _as_sent(messages: list[Any]) -> list[Any]:
    """Under LangChain, tools' definitions are listed as results. In JavaScript a result's role is a name."""
    asked = {
        as_label(dig(call, "function", "name") or dig(call, "name"))
        for message in messages
        for call in as_list(dig(message, "tool_calls"))
    } - {None, "system", "user", "assistant", "tool"}
    return [
        message | {"role": "tool", "name": role}
        if (role := as_label(dig(message, "role"))) in asked
        else message
        for message in messages
        if not _is_a_definition(message)
    ]


def _own_counts(usage: dict[str, Any]) -> dict[str, int]:
    """In Langfuse's own terms a token is under one key only, so `input` leaves out the cached ones."""
    stated = {key: count for key, value in usage.items() if (count := as_count(value)) is not None}
    counts = parts_in(stated.items())
    plain = {side: stated[side] for side in ("input", "output") if side in stated}
    if plain and sum(plain.values()) == stated.get("total"):
        return counts | plain
    wholes = {
        side: whole for side in ("input", "output") if (whole := _whole(side, stated, counts)) is not None
    }
    total = stated.get("total")
    # Some versions of LangChain give the cache writes both as a sum and by lifetime, which the total shows.
    if total and counts.get("cache_write") and sum(wholes.values()) > total:
        return counts | wholes | {"input": max(total - wholes.get("output", 0), 0)}
    if writes := [count for key, count in stated.items() if key_named(key).counts == "cache_write"]:
        counts["cache_write"] = sum(writes)
    return counts | wholes | ({"total": total} if total and wholes else {})


def _whole(side: str, stated: dict[str, int], parts: dict[str, int]) -> int | None:
    for key, count in stated.items():
        if key == f"{side}_{key_named(key).tier}":
            # Under a tier's name, LangChain counts all but the cache reads and the reasoning.
            return count + parts.get("cache_read" if side == "input" else "reasoning", 0)
    own = [
        count
        for key, count in stated.items()
        if side in key or (side == "input" and "cached_modality" in key)
    ]
    return sum(own) if own else None


def _is_a_definition(message: Any) -> bool:
    content = as_dict(dig(message, "content"))
    is_a_tool = "function" in content or "input_schema" in content or content.keys() >= {"name", "parameters"}
    return is_a_tool and message.get("role") == "tool" and "tool_call_id" not in message


_TRAITS = Traits(
    user_id=("langfuse.user.id",),
    environment=("langfuse.environment",),
    release=("langfuse.release",),
    tags=("langfuse.trace.tags", "langfuse.tags"),
    metadata=("langfuse.trace.metadata.", "langfuse.trace.metadata"),
    step_metadata=("langfuse.observation.metadata.", "langfuse.observation.metadata"),
    namespaces=("langfuse",),
    own_metadata=("langfuse_.*",),
    first_token_at=("langfuse.observation.completion_start_time",),
)
DIALECT = Dialect(
    read,
    markers=(_PREFIX + "type", _PREFIX + "model.name", "langfuse.session.id", "langfuse.trace.input"),
    parameters=parameters,
    traits=_TRAITS,
)
