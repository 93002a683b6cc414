"""A model's response, with one reader for each shape."""

from collections.abc import Callable
from typing import Any, NamedTuple

from more_itertools import map_reduce

from spanfold.mapping.content.messages import as_items, unwrap_message
from spanfold.mapping.payloads.pydantic_ai import as_messages, is_pydantic_ais
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.scalars import as_dict, as_label, as_list, dig, first_of

# Ids that LangChain makes up when the provider's is unknown.
LANGCHAINS_OWN_IDS = ("run-", "lc_")
_Json = dict[str, Any]


class Reply(NamedTuple):
    messages: list[Any]
    counts: dict[str, int]
    model: str | None = None
    response_id: str | None = None
    finish_reason: Any = None
    provider: Any = None
    is_exact: bool = False
    """The messages are better than what an instrumentor has made of them."""


def read_response(value: Any) -> Reply | None:
    """None for any other shape. A list may be the chunks of a stream."""
    if isinstance(value, list) and value:
        if all("candidates" in as_dict(each) for each in value):
            return _gemini(*value)
        if all(dig(each, "object") == "chat.completion.chunk" for each in value):
            return _openai_stream(value)
    if isinstance(value, dict):
        for key, read in _READERS.items():
            if key in value and (reply := read(value)):
                return reply
    return None


def one_turn(parts: list[Any]) -> _Json:
    """The parts of a streamed reply as one message. A chunk of text goes on where the last one ended."""
    joined: list[Any] = []
    for part in parts:
        key = next((key for key in ("text", "content") if isinstance(dig(part, key), str)), None)
        last = joined[-1] if joined else None
        if (
            key
            and isinstance(dig(last, key), str)
            and all(dig(last, name) == part.get(name) for name in ("type", "thought"))
        ):
            joined[-1] = joined[-1] | {key: joined[-1][key] + part[key]}
        else:
            joined.append(part)
    return {"role": "assistant", "parts": joined}


def _reply(response: _Json, messages: list[Any], finish_reason: Any) -> Reply:
    return Reply(
        messages,
        read_usage(response.get("usage")),
        as_label(response.get("model")),
        as_label(response.get("id")),
        finish_reason,
    )


def _openai_chat(response: _Json) -> Reply | None:
    choices = [as_dict(choice) for choice in as_list(response["choices"])]
    messages = [first_of(choice, "message", "delta", "text") for choice in choices]
    if not choices or None in messages:
        return None
    return _reply(response, messages, choices[0].get("finish_reason"))


def _openai_stream(chunks: list[_Json]) -> Reply:
    firsts = [each for chunk in chunks for each in as_list(chunk.get("choices")) if not dig(each, "index")]
    # A request for a tool comes in pieces that share its index.
    pieces = map_reduce(
        (piece for each in firsts for piece in as_list(dig(each, "delta", "tool_calls"))),
        lambda piece: as_label(dig(piece, "index")),
    )
    calls = [
        {
            "id": dig(own[0], "id"),
            "name": dig(own[0], "function", "name"),
            "arguments": _joined(own, "function", "arguments"),
        }
        for own in pieces.values()
    ]
    message = {"role": "assistant", "content": _joined(firsts, "delta", "content"), "tool_calls": calls}
    reason = next(filter(None, (dig(each, "finish_reason") for each in firsts)), None)
    counted = next((chunk for chunk in reversed(chunks) if chunk.get("usage")), chunks[-1])
    return _reply(counted, [message], reason)


def _joined(pieces: list[Any], *path: str) -> str:
    return "".join(text for piece in pieces if isinstance(text := dig(piece, *path), str))


def _openai_responses(response: _Json) -> Reply | None:
    """All the items are parts of one reply: reasoning, tools that the provider ran, and the answer."""
    is_one = response.get("object") == "response" or str(response.get("id")).startswith("resp_")
    if not is_one or not isinstance(items := response["output"], list):
        return None
    parts = [
        part
        for item in items
        for part in (as_items(item.get("content")) if dig(item, "type") == "message" else [item])
    ]
    reason = dig(response, "incomplete_details", "reason") or response.get("status")
    reply = _reply(
        response,
        [{"role": "assistant", "parts": parts}],
        None if reason in ("in_progress", "queued") else reason,
    )
    # The Agents SDK gives this id to a chat completion that it has rebuilt.
    response_id = None if reply.response_id == "__fake_id__" else reply.response_id
    return reply._replace(response_id=response_id, is_exact=bool(parts))


def _bedrock(response: _Json) -> Reply | None:
    message = dig(response, "output", "message")
    return _reply(response, [message], response["stopReason"]) if isinstance(message, dict) else None


def _anthropic(response: _Json) -> Reply | None:
    if not isinstance(content := response.get("content"), list):
        return None
    return _reply(response, [{"role": "assistant", "content": content}], response["stop_reason"])


def _gemini(*chunks: _Json) -> Reply | None:
    def last(items: Any, *keys: str) -> Any:
        return next(filter(None, (first_of(item, *keys) for item in reversed(items))), None)

    firsts = [as_dict(dig(chunk, "candidates", 0)) for chunk in chunks]
    parts = [part for candidate in firsts for part in as_list(dig(candidate, "content", "parts"))]
    reason = last(firsts, "finishReason", "finish_reason")
    if not parts and not reason:
        return None
    others = [dig(each, "content") for each in as_list(chunks[-1]["candidates"])[1:]]
    return Reply(
        [one_turn(parts), *others],
        read_usage(last(chunks, "usageMetadata", "usage_metadata")),
        as_label(last(chunks, "modelVersion", "model_version")),
        as_label(last(chunks, "responseId", "response_id")),
        reason,
    )


def _ollama(response: _Json) -> Reply | None:
    if (message := first_of(response, "message", "response")) is None:
        return None
    return _reply(response | {"usage": response}, [message], response.get("done_reason"))._replace(
        provider="ollama"
    )


def _langchain_result(result: _Json) -> Reply | None:
    generations = [as_dict(each) for each in as_list(dig(result, "generations", 0))]
    if not generations:
        return None
    messages = [
        unwrap_message(as_dict(each.get("message"))) or {"content": each.get("text")} for each in generations
    ]
    about = as_dict(first_of(result, "llm_output", "llmOutput"))
    about = about | as_dict(first_of(generations[0], "generation_info", "generationInfo"))
    return _langchain_reply(messages, about)


def _langchain_message(message: _Json) -> Reply | None:
    fields = unwrap_message(message)
    is_a_reply = "content" in fields and fields.get("usage_metadata")
    return _langchain_reply([fields], {}) if is_a_reply else None


def _langchain_reply(messages: list[_Json], about: _Json) -> Reply:
    about = about | as_dict(messages[0].get("response_metadata"))
    response_id = as_label(about.get("id") or messages[0].get("id"))
    return Reply(
        [message | {"role": "assistant"} for message in messages],
        read_usage(
            messages[0].get("usage_metadata") or first_of(about, "token_usage", "tokenUsage", "usage")
        ),
        as_label(first_of(about, "model_name", "model", "model_id")),
        None if not response_id or response_id.startswith(LANGCHAINS_OWN_IDS) else response_id,
        first_of(about, "finish_reason", "stop_reason", "stopReason", "done_reason"),
        about.get("model_provider"),
    )


def _pydantic_ai(response: _Json) -> Reply | None:
    if not is_pydantic_ais(response):
        return None
    names = {"model": response.get("model_name"), "id": response["provider_response_id"]}
    return _reply(response | names, as_messages([response]), response.get("finish_reason"))


def _llama_index(response: _Json) -> Reply | None:
    """It keeps the provider's response beside its own message. In a stream, that is only the last chunk."""
    if not isinstance(message := response.get("message"), dict) or "blocks" not in message:
        return None
    raw = as_dict(response["raw"])
    reply = read_response(raw) or _reply(raw, [], None)
    return reply._replace(messages=[message])


def _batch_result(line: _Json) -> Reply | None:
    """One line of the results of OpenAI's or of Anthropic's batch API."""
    return read_response(dig(line, "response", "body") or dig(line, "result", "message"))


def _openrouter(response: _Json) -> Reply | None:
    """As its Broadcast feature sends a reply."""
    if "rawRequest" not in response and "reasoning" not in response:
        return None
    parts = [{"type": "reasoning", "text": response.get("reasoning")}, response["completion"]]
    calls = first_of(response, "toolCalls", "tool_calls")
    return Reply([{"role": "assistant", "content": parts, "tool_calls": calls}], {})


# By a key that the shape always has.
_READERS: dict[str, Callable[[_Json], Reply | None]] = {
    "choices": _openai_chat,
    "stopReason": _bedrock,
    "output": _openai_responses,
    "stop_reason": _anthropic,
    "candidates": _gemini,
    "generations": _langchain_result,
    "usage_metadata": _langchain_message,
    "kwargs": _langchain_message,
    "eval_count": _ollama,
    "completion": _openrouter,
    "provider_response_id": _pydantic_ai,
    "raw": _llama_index,
    "custom_id": _batch_result,
}
