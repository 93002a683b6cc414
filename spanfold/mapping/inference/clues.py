"""All that a span says under names of its own, gathered once for the rules of inference."""

import re
from functools import cached_property
from typing import Any

from ahocorasick_rs import BytesAhoCorasick

from spanfold.mapping.inference.inside import inside_of
from spanfold.mapping.inference.meanings import by_meaning, has_a_meaning, is_a_models_name, plainly
from spanfold.mapping.inference.span_names import kind_in
from spanfold.mapping.scalars import as_flag
from spanfold.mapping.source import Source

# The last two are whole values, which protobuf writes after their length. `user_agent` must not match.
_TELLING = BytesAhoCorasick(
    [b"tok", b"Tok", b"TOK", b"odel", b"llm", b"LLM", b"tool", b"Tool", b"TOOL", b"\x05agent", b"\x05AGENT"]
).find_matches_as_indexes
_KIND_WORDS = {
    **dict.fromkeys(("llm", "llm_call", "llm_request", "model_call", "chat_completion"), "llm"),
    **dict.fromkeys(("tool", "tool_call", "tool_use", "tool_execution", "function_call"), "tool"),
    "agent": "agent",
}
_IS_A_KIND = re.compile(r"(?:^|[.:_])(?:type|kind|step|op|operation|category)$").search
_OUTCOME = re.compile(
    r"(?:^|[.:]|^(?:tool|llm)_)(?:(?P<status>status|outcome)|(?P<good>ok|success|succeeded)"
    r"|(?P<bad>(?:is_|has_)?err(?:or)?(?:[._](?:message|msg))?|failed))$"
).search
_OF_ANOTHER = re.compile(
    r"^code\.|(?:^|\.)(?:library|sdk|service|instrumentation|agent|user|customer|host|app|model|provider)\.\w+$"
).search
_NO_ERROR = ("", "none", "null", "nil", "<nil>", "ok", "0")


def is_ordinary(source: Source) -> bool:
    """Most spans of an application tell of no model, and must be stored at full speed."""
    return not (has_a_meaning(source.attributes) or _TELLING(source.payload) or kind_in(source.name))


class Clues:
    def __init__(self, source: Source) -> None:
        self.own = by_meaning(source.attributes)
        self.span_name, self.named = source.name, kind_in(source.name)
        inside = inside_of(source)
        self.every = source.attributes | inside if inside else source.attributes
        """The span's attributes, and after them what is inside those and its events."""
        self.found = by_meaning(inside) | self.own if inside else self.own

    @cached_property
    def kind_word(self) -> str | None:
        """It is `llm`, `tool` or `agent`, from an attribute such as `step.type`."""
        for key, value in self.every.items():
            word = (
                type(value) is str and len(value) < 20 and _KIND_WORDS.get(plainly(value).replace(".", "_"))
            )
            if word and len(key) < 100 and _IS_A_KIND(plainly(key)):
                return word
        return None

    @cached_property
    def models_name(self) -> str | None:
        """It is a value that names a model, under whatever key."""
        values = (self.found.get("answering_model"), self.found.get("model"), *self.every.values())
        return next(filter(is_a_models_name, values), None)

    def under(self, *last_words: str) -> Any:
        """Gives the value of the first attribute whose name is one of these words, or ends in it."""
        for word in last_words:
            for key, value in self.every.items():
                if len(key) < 100 and plainly(key).rpartition(".")[2] == word and not _OF_ANOTHER(key):
                    return value
        return None


def failure_told(source: Source) -> str | None:
    """Hand-written spans often tell of a failure in an attribute, and set no status."""
    told = None
    for key, value in source.attributes.items():
        if len(key) < 100 and (found := _OUTCOME(plainly(key))):
            text, flag = value.lower() if type(value) is str else "", as_flag(value)
            if found["bad"] and flag is None and text not in _NO_ERROR:
                return str(value)
            has_failed = (
                text in ("error", "failed", "failure") if found["status"] else flag is bool(found["bad"])
            )
            told = "" if has_failed else told
    return told
