"""What an attribute probably holds, going by the end of its name."""

import re
from functools import lru_cache
from typing import Any

from spanfold.mapping.content.json_values import unquoted
from spanfold.mapping.prices.sellers import likely_provider
from spanfold.mapping.scalars import as_count
from spanfold.otlp.values import Attributes

COUNTS = ("input", "output", "cache_read", "cache_write", "reasoning", "total")

# Some emitters write every value as JSON, and so put quotes around these.
_NAMES = frozenset(
    {"agent", "tool", "name", "session", "model", "answering_model", "provider", "finish_reason"}
)
_TEXT = r"(?:~(?:value|json|text|content|body|messages))?"
_TOOL = r"(?:tool|tool~call|tool~use)"
# A tilde stands for any separator, or none. The match that starts first wins.
_ENDINGS = {
    "kind": r"(?:span|observation|run)[._](?:type|kind)",
    "question": rf"(?:user~(?:message|msg|input|query|question|prompt|text|request)"
    rf"|question|utterance){_TEXT}",
    "answer": rf"(?:(?:(?:agent|assistant|bot|final)~)?(?:answer|reply)"
    rf"|(?:agent|assistant|bot|final)~(?:response|message|output|text)){_TEXT}",
    "sent": rf"inputs?{_TEXT}|{_TOOL}~(?:input|args|arguments|param(?:eter)?s){_TEXT}",
    "produced": rf"(?:outputs?|return){_TEXT}|{_TOOL}~(?:result|output|response){_TEXT}",
    "request": rf"(?:messages|prompt|request){_TEXT}",
    "response": rf"(?:completion|response){_TEXT}",
    "system": rf"system~(?:prompt|message|instructions?){_TEXT}",
    "parameters": r"(?:request|invocation)[._]param(?:eter)?s",
    "session": r"(?:session|conversation|conv|convo|chat)~id|thread_?id",
    "tool": rf"{_TOOL}(?:~function)?~name",
    "agent": r"(?:agent|assistant|bot)~name",
    "name": r"(?:operation|function|entity)[._]name",
    "call_id": rf"{_TOOL}~(?:call|use)~id",
    "response_id": r"(?:response|completion)~id",
    "answering_model": r"(?:response|served|resolved|actual)~model(?:~(?:name|id))?",
    "model": r"(?:request(?:ed)?_)?model(?:~(?:name|id|used))?",
    "provider": r"(?:model_)?(?:provider|vendor)(?:~name)?",
    "finish_reason": r"(?:finish|stop)~reasons?",
}
_ANY_ENDING = "|".join(f"(?P<{name}>{each.replace('~', '[._]?')})" for name, each in _ENDINGS.items())
_MEANING = re.compile(rf"(?:^|[.:]|^(?:llm|ai)_|_(?=(?:tool|agent)_name$))(?:{_ANY_ENDING})$")
# These are limits, estimates, items of a list, and the conventions' own names for other things.
_OTHER = re.compile(
    r"max|limit|budget|remaining|estimat|price|cost(?!\.)|quota|\.\d|user.agent"
    r"|^(?:device|host|http|cloud|code|messaging|mcp\.session|db|rpc|url)\.|^gen_ai\.operation"
)
_ALL_TOKENS = re.compile(r"(?:^|[.:]|^(?:llm|ai|num|n)_|\.num_)tokens(?:_used)?$").search
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[ -]")

_COUNT_WORDS = {
    word: meaning
    for meaning, words in {
        "token": "token tokens tok toks tkn tkns",
        "usage": "usage",
        "input": "input in prompt request req sent",
        "output": "output out completion response resp received generated candidates",
        "cache": "cache cached",
        "write": "write writes written creation created",
        "reasoning": "reasoning thinking thought thoughts",
        "total": "total",
        "": "count counts num n used details read reads hit hits metadata content",
    }.items()
    for word in words.split()
}
# After one of these words, a count is of some part of the input or the output.
_PARTS = (
    "audio", "image", "video", "text", "system", "tool", "history", "context", "uncached", "non", "no",
    "miss", "accepted", "rejected", "prediction", "avg", "average", "cumulative", "running", "session",
    "conversation", "first", "per", "to",
)  # fmt: skip
_IS_A_VERSIONED_NAME = re.compile(r"(?=.*\d)[A-Za-z][\w.:/@-]{1,99}").fullmatch
_OPEN_MODELS = re.compile(r"llama|qwen|gemma|mi[sx]tral|deepseek|gpt-|claude|gemini", re.IGNORECASE)
_MAX_CHARS, _MAX_KEYS = 100, 8192
# These are the names seen so far that mean nothing. An ordinary span has only those, which one look shows.
_meaningless: set[str] = set()


def has_a_meaning(attributes: Attributes) -> bool:
    if _meaningless.issuperset(attributes):
        return False
    unknown = [key for key in attributes if not meaning_of(key)]
    if len(_meaningless) < _MAX_KEYS:
        _meaningless.update(key for key in unknown[:_MAX_KEYS] if len(key) <= _MAX_CHARS)
    return len(unknown) < len(attributes)


def by_meaning(attributes: Attributes) -> Attributes:
    """Of two attributes with one meaning, it takes the first."""
    found = {meaning: value for key, value in reversed(attributes.items()) if (meaning := meaning_of(key))}
    return found | {meaning: unquoted(found[meaning]) for meaning in _NAMES.intersection(found)}


def meaning_of(key: str) -> str | None:
    return _meaning_of(key) if len(key) <= _MAX_CHARS else None


def counts_in(found: Attributes) -> dict[str, int]:
    return {name: count for name in COUNTS if (count := as_count(found.get(name))) is not None}


def is_a_models_name(value: Any) -> bool:
    """Cars and database rows have models too, so the value has to be one that a provider sells."""
    if type(value) is not str or not 1 < len(value) <= _MAX_CHARS:
        return False
    bare = value.rpartition("/")[2]
    is_versioned = _IS_A_VERSIONED_NAME(value) or bare.endswith(("-latest", "-chat", "-reasoner"))
    return bool(is_versioned and (_OPEN_MODELS.match(bare) or likely_provider(bare)))


@lru_cache(maxsize=_MAX_KEYS)
def plainly(key: str) -> str:
    """Gives the name in lower case, with `toolName` as `tool_name`."""
    return _HUMP.sub("_", key).lower()


@lru_cache(maxsize=_MAX_KEYS)
def _meaning_of(key: str) -> str | None:
    if _OTHER.search(key := plainly(key)):
        return None
    return _count_named(key) or ((found := _MEANING.search(key)) and found.lastgroup) or None


def _count_named(key: str) -> str | None:
    """Reads the name's words from its end, for as long as they are about counting."""
    said: set[str] = set()
    for segment in reversed(re.split(r"[.:]", key)):
        words = segment.split("_")
        while words and words[-1] in _COUNT_WORDS:
            said.add(_COUNT_WORDS[words.pop()])
        if words and words[-1] in _PARTS and len(words) <= segment.count("_"):
            return None
        # In `request.usage.output_tokens`, the word `request` only says where the count stands.
        if words or ("token" in said and said & {"input", "output", "cache", "reasoning", "total"}):
            break
    if "token" not in said and not ("usage" in said and said & {"input", "output", "cache", "reasoning"}):
        return None
    if "cache" in said:
        return "cache_write" if "write" in said else "cache_read"
    named = next((count for count in ("reasoning", "output", "input", "total") if count in said), None)
    return named or ("total" if _ALL_TOKENS(key) else None)
