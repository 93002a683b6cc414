"""Stand-ins for the three providers. Each refuses what the types in that provider's own SDK refuse."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from threading import Event

from pydantic import ConfigDict, TypeAdapter, ValidationError

from tests.support.model import ScriptedModel

NAMES = ("openai", "anthropic", "google")
_REQUESTS = {
    "completions": ("openai.types.chat.completion_create_params", "CompletionCreateParamsNonStreaming"),
    "messages": ("anthropic.types.message_create_params", "MessageCreateParamsNonStreaming"),
}
# Anthropic's API still takes these for its older models, though its SDK has dropped them.
_OLDER_SAMPLING = ("temperature", "top_p", "top_k")


class Providers(ScriptedModel):
    """Every answer takes 9 tokens in and 4 out."""

    def __init__(self):
        super().__init__(tools=())
        self.env = {f"SPANFOLD_{name.upper()}_URL": f"{self.url}/{name}/" for name in NAMES}
        self._released = Event()
        self.reset()

    def reset(self):
        self.answer, self.hangs, self.say = None, False, lambda request: "Here."

    def __exit__(self, *_):
        self._released.set()
        super().__exit__()

    def handle_error(self, *_):
        """A caller that has given up is no fault."""

    def reply(self, path, headers, request):
        self.last = path, {name.lower(): value for name, value in headers.items()}, request
        name = path.split("/")[1]
        if self.hangs:
            self._released.wait(60)
        try:
            _CHECKS[name](request)
        except (AssertionError, ValidationError) as error:
            return 400, {"error": {"message": str(error), "code": 400}}
        return self.answer or (200, _REPLIES[name](request.get("model"), self.say(request)))


@cache
def _adapter(route):
    module, name = _REQUESTS[route]
    shape = getattr(import_module(module), name)
    return TypeAdapter(list[shape], config=ConfigDict(extra="forbid", arbitrary_types_allowed=True))


def _read_through(value):
    """The SDKs declare lists as iterables, which Pydantic checks only as they are read."""
    if isinstance(value, dict | list | Iterator):
        for each in value.values() if isinstance(value, dict) else value:
            _read_through(each)


def check_openai(request):
    _read_through(_adapter("completions").validate_python([request]))
    asked = [call["id"] for message in request["messages"] for call in message.get("tool_calls", ())]
    answered = [message["tool_call_id"] for message in request["messages"] if message["role"] == "tool"]
    assert sorted(asked) == sorted(answered), "each tool call needs its result"


def _check_anthropic(request):
    assert not {"temperature", "top_p"} <= request.keys(), "temperature and top_p cannot both be specified"
    assert request.get("temperature", 0) <= 1, "temperature: range: 0..1"
    _adapter("messages").validate_python(
        [{name: request[name] for name in request if name not in _OLDER_SAMPLING}]
    )


def _check_google(request):
    types = import_module("google.genai.types")
    shapes = {
        "contents": list[types.Content],
        "systemInstruction": types.Content,
        "generationConfig": types.GenerationConfig,
        "tools": list[types.Tool],
        "toolConfig": types.ToolConfig,
    }
    for name, value in request.items():
        assert name in shapes, f"Unknown name {name}"
        TypeAdapter(shapes[name]).validate_python(value)


_CHECKS = {"openai": check_openai, "anthropic": _check_anthropic, "google": _check_google}


def completion(model, text, **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text, **message},
        "finish_reason": "stop",
    }
    usage = {"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 13}
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [choice],
        "usage": usage,
    }


_REPLIES = {
    "openai": completion,
    "anthropic": lambda model, text: {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": text}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 2, "cache_read_input_tokens": 7, "output_tokens": 4},
    },
    "google": lambda _, text: {
        "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 1, "thoughtsTokenCount": 3},
    },
}
