"""The spans that `mapping.posted` makes. A posted span's own attributes never make it a second model call."""

from typing import Any, get_args

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.gist import question_in
from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.mapping.content.messages import as_items, read_message
from spanfold.mapping.dialects.decimalai import read_labels
from spanfold.mapping.dimension_values import read_posted
from spanfold.mapping.facts import Kind, PostedFacts, SkillFacts
from spanfold.mapping.reading import CountNames, Dialect, Reading
from spanfold.mapping.scalars import as_cost, as_count, as_dict, as_label, as_list, as_number, dig, first_of
from spanfold.mapping.scores import read_score
from spanfold.mapping.skills.declared import skill_names, skill_refs
from spanfold.mapping.source import Source
from spanfold.model.doubts import known_doubts
from spanfold.model.evaluation import Decision
from spanfold.model.trace import ERROR_CHARS, RunStatus, SpanType

_COUNTS = CountNames(
    {
        "input": ("input_tokens", "prompt_tokens"),
        "output": ("output_tokens", "completion_tokens"),
        "cache_read": ("cache_read_tokens",),
        "cache_write": ("cache_creation_tokens",),
        "reasoning": ("reasoning_tokens",),
    }
)
_STATUSES: dict[str | None, RunStatus] = {"error": "error", "degraded": "degraded", "partial": "degraded"}
_DECLARED = ("agent_name", "source_type", "manifest_id", "parent_trace_id", "routing_id")
_PROMPT_FIELDS = {
    "agent": "decimal.agent",
    "skills_unavailable": "decimal.skills.unavailable",
} | {key: f"decimal.prompt.{key}" for key in ("source", "version", "content_hash", "variables")}
_PARAMETERS = ("temperature", "max_output_tokens", "response_format", "content_type", "streaming_token_count")
_BESIDE_TEXT = {"reasoning", "media", "other_parts"}
_MESSAGE_KEYS = {"role", "content", "parts", "tool_calls", "function_call", "message", "kwargs", "type"}


def read(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    fields = reading.posted_object = as_dict(decode_json(get(names.POSTED_JSON)))
    digest, own_id = as_label(get(names.POSTED_DIGEST)) or "", as_label(fields.get("id"))
    if get(names.POSTED_PART) == "run":
        reading.posted = PostedFacts("run", digest)
        _read_run(fields, reading, reading.posted)
    elif get(names.POSTED_PART) == "call":
        reading.posted = PostedFacts("call", digest, own_id, as_label(fields.get("span_id")))
        reading.agent_name = get(names.POSTED_ACTS_AS)
        _read_call(fields, reading, reading.posted, bool(get(names.POSTED_CACHE_ON_TOP)))
    else:
        reading.posted = PostedFacts("span", digest, own_id, as_label(fields.get("parent_span_id")))
        _read_span(fields, reading, reading.posted, get(names.POSTED_ACTS_AS))
    reading.posted.status = _STATUSES.get(as_label(fields.get("status")))
    reading.posted.running = fields.get("status") == "running" or fields.get("complete") is False


def parameters(source: Source) -> dict[str, Any]:
    fields = as_dict(decode_json(source.attributes.get(names.POSTED_JSON)))
    listed = as_dict(fields.get("parameters"))
    stated = {key: fields.get(key) for key in _PARAMETERS} | {"stream": fields.get("streaming")}
    if listed.keys() & {"max_tokens", "max_completion_tokens"}:
        del stated["max_output_tokens"]
    return {key: value for key, value in stated.items() if value is not None} | listed


def _read_run(fields: dict[str, Any], reading: Reading, posted: PostedFacts) -> None:
    reading.kind = Kind.AGENT
    reading.agent_name, reading.session_id = fields.get("agent_name"), fields.get("session_id")
    reading.input = fields.get("user_input") or fields.get("user_input_preview")
    # For some ways of calling a graph, the SDK previews its whole state.
    if isinstance(reading.input, str) and reading.input.startswith('{"messages": ['):
        reading.input = question_in(decode_json(reading.input)) or reading.input
    reading.output = fields.get("final_output") or fields.get("final_output_preview")
    reading.counts, reading.stated_cost = _COUNTS.read(fields), as_cost(fields.get("cost_usd"))
    reading.doubts = posted.doubts = known_doubts(as_list(fields.get("doubts")))
    prompt = as_dict(fields.get("prompt"))
    reading.labels = read_labels(
        {f"decimal.{key}": fields.get(key) for key in _DECLARED}
        | {name: prompt.get(key) for key, name in _PROMPT_FIELDS.items()}
        | {f"decimal.experiment.{key}": dig(fields, "experiment", key) for key in ("id", "arm")}
    )
    reading.label(read_posted(fields))
    reading.skills = SkillFacts(
        skill_names(fields.get("skills_offered_in_prompt")),
        skill_names(fields.get("skills_delivered")),
        skill_names(fields.get("skills_loaded_by_agent")),
        skill_refs(fields.get("active_skills")),
        skill_refs(fields.get("skills_delivered_versions")) or (),
    )
    listed = as_list(fields.get("eval_scores"))
    if not listed and (
        fields.get("eval_score") is not None or fields.get("eval_verdict") in ("pass", "fail")
    ):
        listed = [
            {"name": "eval_score", "score": fields.get("eval_score"), "label": fields.get("eval_verdict")}
        ]
    scores = [read_score(as_dict(score), "sdk") for score in listed]
    reading.scores = tuple(filter(None, scores))
    posted.error_message = to_text(fields.get("error_message") or "")[:ERROR_CHARS] or None
    posted.is_run = fields.get("is_run") is not False
    posted.agent_ended = fields.get("agent_ended") is True and fields.get("complete") is False
    posted.decision = verdict if (verdict := fields.get("eval_verdict")) in get_args(Decision) else None
    posted.turn_index = as_count(fields.get("turn_index"))
    posted.error_code = as_label(fields.get("error_code"))


def _read_span(fields: dict[str, Any], reading: Reading, posted: PostedFacts, acts_as: Any) -> None:
    span_type = fields.get("span_type")
    reading.span_type = span_type if span_type in get_args(SpanType) else "other"
    if isinstance(scope := fields.get("scope"), str):
        posted.scope, posted.agent_name = as_label(scope) or "", as_label(fields.get("agent_name"))
        posted.latency_ms = as_count(fields.get("duration_ms"))
        reading.input, reading.output = fields.get("input"), fields.get("output")
    else:
        reading.input = first_of(fields, "input", "input_preview")
        reading.output = first_of(fields, "output", "output_preview")
    if acts_as and span_type == "agent":
        reading.kind, reading.agent_name = Kind.AGENT, acts_as
    elif acts_as:
        reading.kind, reading.tool_name = Kind.TOOL, acts_as
    if attributes := as_dict(fields.get("attributes")):
        reading.labels = read_labels(attributes)
        # An exported run states all that its spans' attributes gave it.
        reading.carried_attributes = attributes if posted.scope is None else None


def _read_call(fields: dict[str, Any], reading: Reading, posted: PostedFacts, cache_on_top: bool) -> None:
    reading.kind = Kind.EMBEDDING if fields.get("operation") == "embeddings" else Kind.CHAT
    reading.provider = fields.get("provider")
    reading.response_model = first_of(fields, "model_name", "model")
    reading.request_model = fields.get("request_model", reading.response_model)
    reading.response_id, reading.finish_reason = fields.get("response_id"), fields.get("finish_reason")
    counts = reading.counts = _COUNTS.read(fields)
    if cache_on_top and (cached := counts.get("cache_read", 0) + counts.get("cache_write", 0)):
        counts["input"] = counts.get("input", 0) + cached
    reading.stated_cost = as_cost(fields.get("cost_usd"))
    # An export of an earlier release says that a cost is partial, and not why.
    is_partial = fields.get("cost_partial") is True and reading.stated_cost is not None
    reading.doubts = known_doubts(as_list(fields.get("doubts")) or ["unpriced_charge"] * is_partial)
    reading.response = {key: fields.get(key) for key in ("output", "usage")}
    reading.input = [_message(item) for item in as_items(fields.get("rendered_input"))]
    reading.output = _replies(fields)
    reading.first_token_ms = first_of(fields, "time_to_first_token_ms", "ttft_ms")
    latency = as_number(fields.get("latency_ms"))
    posted.latency_ms = None if latency is None else as_count(round(latency))
    posted.call_role = as_label(fields.get("call_role"))


def _replies(fields: dict[str, Any]) -> list[Any]:
    """The model's output, with the tools that it asked for even if only `tool_calls` lists them."""
    output = fields.get("output")
    listed = first_of(as_dict(output), "messages", "choices")
    replies = [
        _message(item) for item in as_items(listed or output or None) + as_list(fields.get("other_outputs"))
    ]
    requests = [
        {"id": tool.get("id"), "name": tool.get("tool_name"), "args": tool.get("args")}
        for tool in map(as_dict, as_list(fields.get("tool_calls")))
    ]
    if requests and not any(turn.tool_calls for item in replies for turn in read_message(item, "assistant")):
        replies.insert(len(replies) if listed else min(1, len(replies)), {"tool_calls": requests})
    return replies


def _message(item: Any) -> Any:
    """An object in no known shape is shown as text, and not as an empty message."""
    if isinstance(item, dict) and item.keys().isdisjoint(_MESSAGE_KEYS):
        return item["text"] if item.keys() == {"text"} else to_text(item)
    if isinstance(item, dict) and item.keys() >= _BESIDE_TEXT and any(map(item.get, _BESIDE_TEXT)):
        return item | {"parts": _exported_parts(item)}
    return item


def _exported_parts(message: dict[str, Any]) -> list[Any]:
    """Spanfold's own messages keep beside their text what other shapes have as parts."""
    return [
        *([{"type": "reasoning", "text": message["reasoning"]}] if message.get("reasoning") else []),
        *as_items(message.get("content")),
        *(as_dict(media) | {"type": "media"} for media in as_list(message["media"])),
        *as_list(message["other_parts"]),
    ]


DIALECT = Dialect(read, markers=(names.POSTED_PART,), parameters=parameters)
