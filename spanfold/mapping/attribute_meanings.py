"""What an attribute probably holds, going by the end of its name, for emitters that no dialect knows."""

import re
from functools import lru_cache

from spanfold.otlp.values import Attributes

_COUNT = r"(?:tokens?[._](?:count[._])?(?:{0})|(?:{0})[._]?tokens?(?:[._]?count)?)"
_ENDINGS = {
    "kind": r"(?:span|observation|run)[._](?:type|kind)",
    "sent": r"inputs?(?:[._](?:value|json|messages))?|tool[._](?:args|arguments|parameters)",
    "produced": r"outputs?(?:[._](?:value|json|messages))?|tool[._]result",
    "request": r"messages|prompt|request(?:[._]body)?",
    "response": r"completion|response(?:[._](?:body|text))?",
    "parameters": r"(?:request|invocation)[._]param(?:eter)?s",
    "session": r"(?:session|conversation)[._]?id|thread_?id",
    "tool": r"tool[._]name",
    "agent": r"(?:agent|entity)[._]name",
    "name": r"(?:operation|function)[._]name",
    "call_id": r"tool[._]?call[._]?id",
    "model": r"model(?:[._]?(?:name|id))?",
    "provider": r"(?:provider|vendor)(?:[._]?name)?",
    "finish_reason": r"(?:finish|stop)[._]?reason",
    "cache_read": _COUNT.format(r"cached|cache[._]?read(?:[._]?input)?|cached?[._]?(?:input|prompt)"),
    "cache_write": _COUNT.format(r"cached?[._]?(?:write|creation)(?:[._]?input)?"),
    "input": _COUNT.format("input|prompt"),
    "output": _COUNT.format("output|completion"),
    "reasoning": _COUNT.format("reasoning"),
    "total": _COUNT.format("total"),
}
COUNTS = ("input", "output", "cache_read", "cache_write", "reasoning", "total")
# The match that starts first wins, so `tokens.input` is a count and not an input.
_ANY_ENDING = "|".join(f"(?P<{name}>{ending})" for name, ending in _ENDINGS.items())
_MEANING = re.compile(rf"(?:^|[.:]|^(?:llm|ai)_)(?:{_ANY_ENDING})$", re.IGNORECASE)
# Limits, estimates, items of a list, and the conventions' own names for other things.
_OTHER = re.compile(
    r"max|limit|budget|remaining|estimat|price|cost|quota|\.\d"
    r"|^(?:device|host|http|cloud|code|messaging|mcp\.session|db)\.|^gen_ai\.operation",
    re.IGNORECASE,
)
_MAX_CHARS, _MAX_KEYS = 100, 8192
# The names seen so far that mean nothing here. An ordinary span has only those, which one look shows.
_meaningless: set[str] = set()


def by_meaning(attributes: Attributes) -> Attributes:
    """Of two attributes with one meaning, the first."""
    if _meaningless.issuperset(attributes):
        return {}
    found = {}
    for key, value in reversed(attributes.items()):
        if len(key) <= _MAX_CHARS and (meaning := _meaning_of(key)):
            found[meaning] = value
        elif len(key) <= _MAX_CHARS and len(_meaningless) < _MAX_KEYS:
            _meaningless.add(key)
    return found


@lru_cache(maxsize=_MAX_KEYS)
def _meaning_of(key: str) -> str | None:
    found = None if _OTHER.search(key) else _MEANING.search(key)
    return found.lastgroup if found else None
