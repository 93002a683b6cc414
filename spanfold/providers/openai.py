"""Chat Completions, which compatible servers speak too."""

from spanfold.mapping.content.json_values import to_text
from spanfold.mapping.scalars import as_count, as_label, dig
from spanfold.model.message import Message
from spanfold.providers.shapes import Answer, Prompt
from spanfold.providers.wire import JSON_HEADERS, Json, Request, models_message, stated


def request(prompt: Prompt, secret: str) -> Request:
    body = stated(
        model=prompt.choice.model,
        temperature=prompt.choice.temperature,
        max_completion_tokens=prompt.choice.max_tokens,
        stop=prompt.choice.sampling.stop_sequences,
        **prompt.choice.sampling.model_dump(exclude={"stop_sequences"}),
        messages=[_message(message) for message in prompt.messages],
        tools=[{"type": "function", "function": tool._asdict()} for tool in prompt.tools],
    )
    return "/chat/completions", JSON_HEADERS | {"authorization": f"Bearer {secret}"}, body


def answer(reply: Json) -> Answer | None:
    if not (message := dig(reply, "choices", 0, "message")):
        return None
    if refusal := dig(message, "refusal"):
        message = {"content": refusal}
    return Answer(
        models_message(message),
        as_label(dig(reply, "choices", 0, "finish_reason")),
        as_count(dig(reply, "usage", "prompt_tokens")),
        as_count(dig(reply, "usage", "completion_tokens")),
    )


def _message(message: Message) -> Json:
    text = message.content or ""
    images = [{"type": "image_url", "image_url": {"url": image.data_uri}} for image in message.media]
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": to_text(call.arguments or {})},
        }
        for call in message.tool_calls
    ]
    content = [{"type": "text", "text": text}, *images] if images and message.role == "user" else text
    answers = message.tool_call_id if message.role == "tool" else None
    return {"role": message.role, "content": content} | stated(tool_calls=calls, tool_call_id=answers)
