"""Says in the current GenAI conventions what a dialect has read."""

from typing import Any

from msgspec.structs import asdict

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.gist import answer_in, question_in
from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.mapping.content.messages import as_items, read_message, read_messages, tool_output
from spanfold.mapping.facts import Kind, Usage
from spanfold.mapping.prices.sellers import likely_provider
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_label, as_session, dig
from spanfold.mapping.usage import usage_in
from spanfold.mapping.vocabulary import finish_reason, provider_name
from spanfold.model.message import Message
from spanfold.otlp.values import Attributes

OPERATIONS = {
    Kind.AGENT: ("invoke_agent",),
    Kind.WORKFLOW: ("invoke_workflow",),
    Kind.CHAT: ("chat", "generate_content", "text_completion"),
    Kind.EMBEDDING: ("embeddings",),
    Kind.TOOL: ("execute_tool",),
}
_PROVIDERS = {
    "google": "gcp.gen_ai",
    "aws": "aws.bedrock",
    "azure": "azure.ai.openai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
CALLS = (Kind.CHAT, Kind.EMBEDDING)


def current_attributes(reading: Reading, with_content: bool) -> Attributes:
    kind, found = reading.kind, {}
    found[names.OPERATION] = OPERATIONS[kind][0] if kind in OPERATIONS else None
    found[names.WORKFLOW_NAME if kind is Kind.WORKFLOW else names.AGENT_NAME] = as_label(reading.agent_name)
    found[names.CONVERSATION_ID] = as_session(reading.session_id)
    if kind is Kind.TOOL:
        found |= {
            names.TOOL_NAME: as_label(reading.tool_name),
            names.TOOL_CALL_ID: as_label(reading.tool_call_id),
        }
    # A backend that sums usage would count a parent's roll-up a second time.
    call = _call(reading) if kind in CALLS or not with_content else {}
    every = found | call | (_content(reading) if with_content else {})
    return {key: value for key, value in every.items() if value is not None}


def _call(reading: Reading) -> Attributes:
    asked, answered = as_label(reading.request_model), as_label(reading.response_model)
    model = answered or asked
    provider = provider_name(reading.provider) or (likely_provider(model) if model else None)
    reason, usage = _finish_reason(reading), usage_in(reading)
    found = {
        names.PROVIDER: _PROVIDERS.get(provider or "", provider),
        names.REQUEST_MODEL: asked,
        names.RESPONSE_MODEL: answered,
        names.RESPONSE_ID: as_label(reading.response_id),
        names.FINISH_REASONS: [reason] if reason else None,
    }
    return found | (usage_attributes(usage) if usage else {})


def usage_attributes(usage: Usage) -> Attributes:
    return {names.USAGE[name][0]: count for name, count in asdict(usage).items() if count is not None}


def _finish_reason(reading: Reading) -> str | None:
    return finish_reason(reading.finish_reason) or finish_reason(
        dig(as_items(reading.output), 0, "finish_reason")
    )


def _content(reading: Reading) -> Attributes:
    if reading.kind is Kind.TOOL:
        values = {
            names.TOOL_ARGUMENTS: reading.input,
            names.TOOL_RESULT: tool_output(decode_json(reading.output)),
        }
        return {key: to_text(value) for key, value in values.items() if value is not None}
    if reading.kind is Kind.CHAT:
        sent, replies = read_messages(reading.input, "user"), read_messages(reading.output, "assistant")
    elif reading.kind in (Kind.AGENT, Kind.WORKFLOW):
        sent, replies = (
            [Message(role, text)] if text else []
            for role, text in (("user", question_in(reading.input)), ("assistant", answer_in(reading.output)))
        )
    else:
        return {}
    instructions = [
        part
        for turn in read_message({"parts": decode_json(reading.system)}, "system")
        for part in _parts(turn)
    ]
    reason = {"tool_calls": "tool_call", None: "stop"}.get(stated := _finish_reason(reading), stated)
    found = {
        names.SYSTEM_INSTRUCTIONS: instructions,
        names.INPUT_MESSAGES: [{"role": turn.role, "parts": _parts(turn)} for turn in sent],
        names.OUTPUT_MESSAGES: [
            {
                "role": turn.role,
                "parts": _parts(turn),
                "finish_reason": "tool_call" if turn.tool_calls else reason,
            }
            for turn in replies
        ],
    }
    return {key: to_text(value) for key, value in found.items() if value}


def _parts(message: Message) -> list[Any]:
    parts: list[Any] = [{"type": "reasoning", "content": message.reasoning}] if message.reasoning else []
    if message.role == "tool":
        parts.append({"type": "tool_call_response", "id": message.tool_call_id, "response": message.content})
    elif message.content:
        parts.append({"type": "text", "content": message.content})
    for media in message.media:
        place = {"type": "blob", "content": media.data} if media.data else {"type": "uri", "uri": media.uri}
        parts.append(place | {"modality": media.modality, "mime_type": media.mime_type})
    parts += [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.tool_calls
    ]
    return parts + message.other_parts
