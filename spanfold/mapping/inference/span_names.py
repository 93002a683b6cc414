"""What a span's name says of its kind, as in `Tool: search`, `Agent: 'triage'` and `chat gpt-4o`."""

import re
from functools import lru_cache
from typing import NamedTuple

from spanfold.mapping.facts import Kind
from spanfold.mapping.inference.meanings import is_a_models_name, plainly

_RUNS = r"(?:call(?:ing)?|use|exec(?:ute|uting|ution)?|run(?:ning)?|invoke|invocation)"
_NAMED = r"""(?:\s*[:./ ]\s*['"\[]?(?P<name>\w[\w .-]*?)['"\]]?)?"""
_TOOL = re.compile(
    rf"(?:\w+\.)?(?:{_RUNS}[ _.-]?(?:tool|function)|tool(?:[ _.-]?{_RUNS})?|function[ _]call){_NAMED}",
    re.IGNORECASE,
)
# After a dot comes a method, as in `agent.step`, and never the agent's name.
_AGENT = re.compile(
    rf"(?:{_RUNS}[ _.-]?agent|agent(?:[ _.]{_RUNS}|(?=:| ['\"]))){_NAMED}(?:(?<=['\"]) \w+)?", re.IGNORECASE
)
_CALL = re.compile(
    r"(?:^|[\W_])(?:llm|completions?|chat|generate|generation|inference|messages.create|responses.create"
    r"|model.(?:call|invoke|request)|(?:call|invoke|ask).model|open_?ai|anthropic|claude|gpt|gemini|bedrock)"
    r"(?:$|[\W_])"
)
# These words name the work around a tool, and no tool.
_AROUND_A_TOOL = re.compile(
    r"(?:select|choice|choose|loop|dispatch|rout|valid|pars|regist|list|load|set_?up|init|result|schema|batch"
    r"|calls|handl|resol|approv|discover|permission)(?:e|s|ed|er|ing|ion|ate|ation|ution|ve|ry|al)?",
    re.IGNORECASE,
)


class Named(NamedTuple):
    kind: Kind
    name: str | None = None
    """The tool, the agent or the model, if the span's name has it."""


def kind_in(span_name: str) -> Named | None:
    return _kind_in(span_name) if len(span_name) < 200 else None


@lru_cache(maxsize=4096)
def _kind_in(span_name: str) -> Named | None:
    if found := _TOOL.fullmatch(span_name):
        return None if _AROUND_A_TOOL.fullmatch(found["name"] or "") else Named(Kind.TOOL, found["name"])
    if found := _AGENT.fullmatch(span_name):
        return Named(Kind.AGENT, found["name"])
    if _CALL.search(plainly(span_name)):
        last = re.split(r"[ :]+|^\w+\.", span_name, maxsplit=1)[-1]
        return Named(Kind.CHAT, last if last != span_name and is_a_models_name(last) else None)
    return None
