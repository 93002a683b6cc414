"""The OpenTelemetry GenAI conventions in all their generations: attributes, span events and log events.

Every record is read this way first. The other dialects add to the result or correct it.
"""

import re
from typing import Any

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.content.messages import as_items, named_requests
from spanfold.mapping.facts import Kind, Labels
from spanfold.mapping.reading import CountNames, Dialect, Reading
from spanfold.mapping.scalars import (
    as_cost,
    as_count,
    as_dict,
    as_label,
    as_list,
    as_number,
    as_session,
    first_of,
)
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Traits
from spanfold.model.trace import PromptRecord, SpanType
from spanfold.otlp.values import Attributes

_KINDS = {
    "chat": Kind.CHAT,
    "generate_content": Kind.CHAT,
    "text_completion": Kind.CHAT,
    "completion": Kind.CHAT,
    "responses": Kind.CHAT,
    "call_llm": Kind.CHAT,
    "embeddings": Kind.EMBEDDING,
    "embedding": Kind.EMBEDDING,
    "execute_tool": Kind.TOOL,
    "invoke_agent": Kind.AGENT,
    "invoke_workflow": Kind.WORKFLOW,
}
_SPAN_TYPES: dict[str, SpanType] = {
    "retrieval": "retrieval",
    "retrieve": "retrieval",
    "rerank": "retrieval",
    "plan": "planning",
    "handoff": "handoff",
    "agent_handoff": "handoff",
    "guardrail": "guardrail",
    "apply_guardrail": "guardrail",
}
_COUNTS = CountNames(names.USAGE)
_RAW_USAGE = "gen_ai.usage.raw"
_COSTS_BY_SIDE = {
    "gen_ai.usage.input_cost": "gen_ai.usage.output_cost",
    "gen_ai.cost.input_cost": "gen_ai.cost.output_cost",
    "llm.cost.prompt": "llm.cost.completion",
}
_SELDOM_SENT = frozenset(
    {*names.ADDRESSES, *names.SENDERS_COSTS, *_COSTS_BY_SIDE, names.OUTPUT_TYPE, _RAW_USAGE}
)
_ABOUT_THE_RUN = frozenset({names.MAIN_AGENT_NAME, names.PROMPT_NAME, names.PROMPT_VERSION})
# Some emitters write these words for a setting that was left out.
_UNSET = ("NOT_GIVEN", "Not set")
# A tracing library works a cost out from tables of its own. An application or a gateway knows what was paid.
_ESTIMATES_COSTS = re.compile(
    r"instrumentation\W\w|opentelemetry.*instrument|openinference|openlit|traceloop|litellm|pydantic|logfire|sentry|lmnr|langtrace|langwatch"
    r"|agentops|traceai|mlflow|mastra|voltagent|weave|opik|braintrust",
    re.IGNORECASE,
).search
_CHAT, _TOOL, _OTHER = Kind.CHAT, Kind.TOOL, Kind.OTHER


def read(source: Source, reading: Reading) -> None:
    attributes = source.attributes
    get = attributes.get
    reading.agent_name = get(names.AGENT_NAME)
    # The application sets session.id; a framework may make up a conversation id by itself.
    if session := get("session.id") or source.origin.resource.get("session.id"):
        own, conversation = as_session(get("session.id")), as_session(get(names.CONVERSATION_ID))
        reading.session_id = own or conversation or as_session(session)
    else:
        reading.session_id = get(names.CONVERSATION_ID)
    operation = get(names.OPERATION)
    kind = _KINDS.get(operation, _OTHER) if type(operation) is str else _OTHER
    if kind is _TOOL:
        _read_tool(source, reading)
    else:
        _read_call(source, reading)
        _read_content(attributes, reading)
        if kind is _OTHER:
            kind = _read_other(source, reading, operation)
        elif kind is Kind.AGENT and not reading.agent_name and source.name.startswith("invoke_agent "):
            name = source.name.removeprefix("invoke_agent ")
            reading.agent_name = name if name != reading.request_model else None
        elif kind is Kind.WORKFLOW:
            reading.agent_name = get(names.WORKFLOW_NAME) or reading.agent_name
        if source.events or source.is_log:
            _read_events(source, reading)
    reading.kind = kind
    if not _ABOUT_THE_RUN.isdisjoint(attributes) or names.MAIN_AGENT_NAME in source.origin.resource:
        _read_about_the_run(source, reading)
    reading.failed |= kind is not _OTHER and bool(get("error.type"))


def parameters(source: Source) -> dict[str, Any]:
    return {
        key.removeprefix(names.REQUEST_PREFIX): value
        for key, value in source.attributes.items()
        if key.startswith(names.REQUEST_PREFIX) and key != names.REQUEST_MODEL and value not in _UNSET
    }


def _read_about_the_run(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    reading.trace_name = get(names.MAIN_AGENT_NAME) or source.origin.resource.get(names.MAIN_AGENT_NAME)
    name, version = as_label(get(names.PROMPT_NAME)), as_label(get(names.PROMPT_VERSION))
    # A run's `prompt` has no name, and its version is a number, so the metadata has both as they were sent.
    if stated := {key: text for key, text in (("prompt_name", name), ("prompt_version", version)) if text}:
        number = as_count((version or "").removeprefix("v"))
        prompt = None if number is None else PromptRecord(None, None, number, None, None, None)
        reading.label(Labels(prompt=prompt, metadata={key: text[:200] for key, text in stated.items()}))


def _read_tool(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    reading.tool_name = get(names.TOOL_NAME) or source.name.removeprefix("execute_tool ")
    reading.tool_call_id = get(names.TOOL_CALL_ID)
    reading.input = get(names.TOOL_ARGUMENTS)
    reading.output = get(names.TOOL_RESULT)
    if reading.input is None and (sent := get(names.INPUT_MESSAGES)):
        reading.input, reading.output = map(
            _without_its_message, (sent, reading.output or get(names.OUTPUT_MESSAGES))
        )
    if code := as_number(get("process.exit.code")):
        reading.failed, reading.error = True, f"Exit code {code:.0f}"


def _without_its_message(value: Any) -> Any:
    """Some emitters send a tool's arguments and its result as one tool message each."""
    messages = as_list(decode_json(value))
    is_wrapped = len(messages) == 1 and as_dict(messages[0]).keys() == {"role", "content"}
    return messages[0]["content"] if is_wrapped else value


def _read_call(source: Source, reading: Reading) -> None:
    attributes = source.attributes
    get = attributes.get
    reading.provider = get(names.PROVIDER) or get(names.SYSTEM)
    reading.request_model = get(names.REQUEST_MODEL)
    reading.response_model = get(names.RESPONSE_MODEL)
    reading.response_id = get(names.RESPONSE_ID)
    reading.finish_reason = (
        get(names.FINISH_REASONS) or get(names.FINISH_REASON) or get("anthropic.message.stop_reason")
    )
    reading.service_tier = get(names.SERVICE_TIER) or get(names.OLD_SERVICE_TIER)
    reading.counts = _COUNTS.read(attributes)
    if not _SELDOM_SENT.isdisjoint(attributes):
        _read_terms_of_sale(source, reading)


def _read_terms_of_sale(source: Source, reading: Reading) -> None:
    attributes = source.attributes
    get = attributes.get
    reading.address = first_of(attributes, *names.ADDRESSES)
    if reading.address and reading.address == get("server.address") and (port := get("server.port")):
        reading.address = f"{reading.address}:{port}"
    cost = as_cost(next(filter(None, map(get, names.SENDERS_COSTS)), None)) or _sum_of_costs(attributes)
    if _ESTIMATES_COSTS(source.origin.scope[:200]):
        reading.senders_cost = cost
    else:
        reading.stated_cost = cost
    reading.output_type = get(names.OUTPUT_TYPE)
    if usage := get(_RAW_USAGE):
        reading.response = {"usage": decode_json(usage)}


def _read_content(attributes: Attributes, reading: Reading) -> None:
    get = attributes.get
    if not reading.system:
        reading.system = get(names.SYSTEM_INSTRUCTIONS)
    if not reading.input and (messages := get(names.INPUT_MESSAGES) or get(names.PROMPT)):
        reading.input = reading.decode_history(messages)
    if not reading.output and (messages := get(names.OUTPUT_MESSAGES) or get(names.COMPLETION)):
        reading.output = reading.decode(messages)


def _read_other(source: Source, reading: Reading, operation: Any) -> Kind:
    """A record whose operation is missing, or is none of those that make a run."""
    attributes = source.attributes
    if source.is_log:
        return _CHAT if source.name == names.DETAILS_EVENT else _OTHER
    if operation == "fetch_response":
        # A response that is still being made has no usage yet, whatever the counts say.
        if attributes.get(names.RESPONSE_STATUS) in ("queued", "in_progress"):
            reading.counts = {}
        reading.play(is_a_fetch=True)
        return _CHAT
    if isinstance(operation, str) and operation:
        reading.span_type = "memory" if "memory" in operation else _SPAN_TYPES.get(operation)
        if reading.span_type == "retrieval":
            reading.input = attributes.get(names.RETRIEVAL_QUERY)
            reading.output = attributes.get(names.RETRIEVAL_DOCUMENTS)
        if operation == "create_agent":
            reading.counts = {}
        # An operation of the emitter's own naming is a model call if it has a response of its own.
        is_call = reading.response_id and reading.counts and not reading.span_type
        return _CHAT if is_call else _OTHER
    # The first conventions had no operation name.
    if reading.request_model or reading.response_model:
        # A gateway names the model on all its spans, with nothing else of a call.
        if not (
            reading.provider or reading.counts or reading.input or reading.output or _has_messages(source)
        ):
            reading.play(is_tentative=source.failure is None)
        return _CHAT
    if names.TOOL_NAME in attributes:
        _read_tool(source, reading)
        return _TOOL
    return _OTHER


def _has_messages(source: Source) -> bool:
    return any(event.name.startswith(names.EVENT_PREFIX) for event in source.events)


def _read_events(source: Source, reading: Reading) -> None:
    """A log record is one event. On a span, its attributes win over its events, which often repeat them."""
    events: list[tuple[str, Any]] = [(event.name, event.attributes) for event in source.events]
    if source.is_log:
        body = reading.decode(source.body or source.attributes.get("gen_ai.event.content"))
        events = [(source.name, body or source.attributes)]
    messages: list[Any] = []
    choices: dict[Any, Any] = {}
    for name, body in events:
        if role := names.MESSAGE_EVENT_ROLES.get(name):
            messages.append({"role": role, **_event_fields(body, reading)})
        elif name == names.CHOICE_EVENT:
            fields = _event_fields(body, reading)
            # A stream may send an event with no text for each chunk of a choice, and the last has its ending.
            is_bare = fields.keys().isdisjoint(("message", "content", "tool_calls"))
            choices[str(fields.get("index")) if is_bare else len(choices)] = _choice(fields)
            reading.message_index = fields.get("index")
        elif name in (names.DETAILS_EVENT, names.PROMPT_EVENT, names.COMPLETION_EVENT):
            _read_content(as_dict(body), reading)
    reading.input = reading.input or messages or None
    reading.output = reading.output or [*choices.values()] or None


def _event_fields(body: Any, reading: Reading) -> dict[str, Any]:
    if not isinstance(body, dict):
        return {"content": body}
    # Span events have no body, so some emitters put it in this attribute as JSON.
    return as_dict(reading.decode(body.get("gen_ai.event.content"))) or body


def _choice(fields: dict[str, Any]) -> dict[str, Any]:
    message = first_of(fields, "message", "content")
    decoded = decode_json(message)
    if (
        not (isinstance(decoded, dict) and decoded.keys() & {"role", "content", "tool_calls"})
        or "parts" in decoded
    ):
        decoded = {"content": message}
    return {
        "role": "assistant",
        "tool_calls": as_items(fields.get("tool_calls")) or named_requests(fields.get("tool_names")),
        **decoded,
        "finish_reason": fields.get("finish_reason"),
    }


def _sum_of_costs(attributes: Attributes) -> float | None:
    """Of the input and the output, if both are stated."""
    for of_input, of_output in _COSTS_BY_SIDE.items():
        both = [as_cost(attributes.get(name)) for name in (of_input, of_output)]
        if None not in both:
            return sum(filter(None, both)) or None
    return None


_TRAITS = Traits(
    first_token_seconds=(
        "gen_ai.response.time_to_first_chunk",
        "gen_ai.response.time_to_first_token",
        "gen_ai.server.time_to_first_token",
        "gen_ai.client.operation.time_to_first_chunk",
        "gen_ai.latency.time_to_first_token",
    ),
    first_token_ms=("time_to_first_token_ms", "ttft_ms"),
)
DIALECT = Dialect(read, parameters=parameters, traits=_TRAITS)
