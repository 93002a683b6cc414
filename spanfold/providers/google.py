"""The Gemini API's generateContent."""

from urllib.parse import quote

from pydantic.alias_generators import to_camel

from spanfold.mapping.scalars import as_count, as_dict, as_label, dig
from spanfold.model.message import Message
from spanfold.providers.shapes import Answer, Prompt
from spanfold.providers.wire import (
    JSON_HEADERS,
    Json,
    Request,
    instructions,
    models_message,
    stated,
    turns,
)

# Gemini 3 wants its own signature on each earlier call. This stands in for it in a history from elsewhere.
_NO_SIGNATURE = "skip_thought_signature_validator"


def request(prompt: Prompt, secret: str) -> Request:
    system = instructions(prompt.messages)
    functions = [
        {
            "name": tool.name,
            "description": tool.description or tool.name,
            "parametersJsonSchema": tool.parameters,
        }
        for tool in prompt.tools
    ]
    body = stated(
        systemInstruction=system and {"parts": [{"text": system}]},
        contents=[
            {"role": "model" if is_models else "user", "parts": parts}
            for is_models, parts in turns(prompt.messages, _parts)
        ],
        tools=functions and [{"functionDeclarations": functions}],
        generationConfig=stated(
            temperature=prompt.choice.temperature,
            maxOutputTokens=prompt.choice.max_tokens,
            **{to_camel(name): value for name, value in prompt.choice.sampling},
        ),
    )
    # The model's name is the one thing from a form that goes into the address.
    model = quote(prompt.choice.model.removeprefix("models/"), safe="")
    return f"/models/{model}:generateContent", JSON_HEADERS | {"x-goog-api-key": secret}, body


def answer(reply: Json) -> Answer | None:
    candidate, usage = as_dict(dig(reply, "candidates", 0)), as_dict(reply.get("usageMetadata"))
    if (
        not (reason := candidate.get("finishReason") or dig(reply, "promptFeedback", "blockReason"))
        and not candidate
    ):
        return None
    return Answer(
        models_message(as_dict(candidate.get("content"))),
        as_label(reason),
        as_count(usage.get("promptTokenCount")),
        sum(as_count(usage.get(name)) or 0 for name in ("candidatesTokenCount", "thoughtsTokenCount"))
        or None,
    )


def _parts(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"functionResponse": {"name": message.name, "response": {"output": message.content or ""}}}]
    parts: list[Json] = [{"text": message.content}] if message.content else []
    parts += [{"inlineData": {"mimeType": image.image_type, "data": image.data}} for image in message.media]
    return parts + [
        {
            "functionCall": {"name": call.name, "args": as_dict(call.arguments)},
            "thoughtSignature": _NO_SIGNATURE,
        }
        for call in message.tool_calls
    ]
