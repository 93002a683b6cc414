"""Whether a span is a model call, and what it says of that call."""

from typing import Any

from spanfold.mapping.content.flattened import flattened_messages
from spanfold.mapping.facts import Kind
from spanfold.mapping.inference.clues import Clues
from spanfold.mapping.inference.inside import decoded
from spanfold.mapping.inference.meanings import by_meaning, counts_in, is_a_models_name
from spanfold.mapping.payloads.requests import read_request
from spanfold.mapping.payloads.responses import read_response
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_label, dig, first_of
from spanfold.mapping.source import Source

# A queue's message or a database's row may hold a model's usage, and is not the call that had it.
_CARRIES_DATA = frozenset({"messaging.system", "messaging.operation", "db.system", "db.system.name"})


def guess_a_call(source: Source, reading: Reading, clues: Clues, has_failed: bool) -> bool:
    """It is one if it holds a provider's response, has a model and its tokens, or has two lesser signs."""
    if not _CARRIES_DATA.isdisjoint(source.attributes):
        return False
    counts, response, _ = _usage_in(source, reading, clues)
    is_named = clues.named is not None and clues.named.kind is Kind.CHAT
    has_counts, model = {"input", "output"} <= counts.keys(), _model_in(reading, clues)
    has_content = not clues.found.keys().isdisjoint(("request", "response", "finish_reason"))
    is_likely = clues.kind_word == "llm" or (is_named and clues.named and clues.named.name)
    # A root that fails may name its model, and is the run rather than a call.
    has_a_second_sign = is_named or (not source.is_root and (has_failed or has_content))
    is_likely = is_likely or (has_a_second_sign and is_a_models_name(model))
    if not (response or is_likely or (has_counts and (model or is_named or reading.response_model))):
        return False
    is_an_embedding = "embed" in (model or "") and not counts.get("output")
    reading.kind, reading.agent_name = Kind.EMBEDDING if is_an_embedding else Kind.CHAT, None
    reading.play(is_tentative=True, is_likely=bool(is_likely))
    return True


def fill_a_call(source: Source, reading: Reading, clues: Clues) -> None:
    found = clues.found
    counts, response, is_guessed = _usage_in(source, reading, clues)
    reading.counts, reading.response = counts, reading.response or response
    reading.request_model = _model_in(reading, clues)
    reading.response_model = reading.response_model or as_label(found.get("answering_model"))
    reading.response_id = reading.response_id or found.get("response_id")
    reading.provider = reading.provider or found.get("provider")
    reading.finish_reason = reading.finish_reason or found.get("finish_reason")
    reading.system = reading.system or found.get("system")
    sent, produced = (
        flattened_messages(source.attributes, f"gen_ai.{side}.messages.") for side in ("input", "output")
    )
    reading.input = reading.input or sent or _request_in(clues)
    produced = produced or response or decoded(first_of(found, "produced", "response", "answer"))
    reading.output = reading.output or produced or None
    if is_guessed:
        _settle_guessed_counts(source, reading)


def read_cache_counts(source: Source, reading: Reading) -> None:
    """Many emitters follow the conventions for a call's input and output, and name its cache as they like."""
    stated = counts_in(by_meaning(source.attributes))
    reading.counts = {
        name: stated[name] for name in ("cache_read", "cache_write") if name in stated
    } | reading.counts


def _request_in(clues: Clues) -> Any:
    """A whole request says more than the messages inside it. Any other object is no message."""
    meanings = ("sent", "request", "question")
    values = (decoded(first_of(found, *meanings)) for found in (clues.own, clues.found))
    return next(
        (value for value in values if value and (type(value) is not dict or _holds_messages(value))), None
    )


def _holds_messages(fields: dict[str, Any]) -> bool:
    return "role" in fields or read_request(fields) is not None


def _model_in(reading: Reading, clues: Clues) -> str | None:
    stated = reading.request_model or as_label(clues.found.get("model"))
    if stated or reading.response_model:
        return as_label(stated)
    in_the_name = clues.named.name if clues.named and clues.named.kind is Kind.CHAT else None
    return in_the_name or clues.models_name


def _usage_in(source: Source, reading: Reading, clues: Clues) -> tuple[dict[str, int], Any, bool]:
    """Returns the counts, a provider's response if there is one, and whether only names gave the counts."""
    counts, response = counts_in(clues.own) | reading.counts, None
    is_guessed = "input" not in reading.counts
    for key, value in clues.every.items():
        is_an_attribute = key in source.attributes
        if (type(value) is dict and is_an_attribute) or (type(value) is str and "oken" in value):
            value = decoded(value)
            if (reply := read_response(value)) and reply.counts:
                response = value
            elif (
                "input" not in counts
                and is_an_attribute
                and (usage := read_usage(dig(value, "usage") or value))
            ):
                counts, is_guessed = usage, False
    if "input" not in counts and not response:
        counts = counts_in(clues.found) | counts
    return counts, response, is_guessed and bool(counts) and not response


def _settle_guessed_counts(source: Source, reading: Reading) -> None:
    counts, reading.counts_are_guessed = reading.counts, True
    # A stream repeats its input with each chunk, so events with different inputs tell of different calls.
    told = (counts_in(by_meaning(event.attributes)) for event in source.events[-1000:])
    by_input = {each["input"]: each for each in told if "input" in each}
    if len(by_input) > 1 and counts.get("input") in by_input:
        names = {name for each in by_input.values() for name in each}
        counts = reading.counts = {
            name: sum(each.get(name, 0) for each in by_input.values()) for name in names
        }
        reading.doubts += ("several_calls",)
    cached = counts.get("cache_read", 0) + counts.get("cache_write", 0)
    is_anthropics = "claude" in str(reading.request_model or reading.response_model)
    if is_anthropics and 0 < cached <= counts.get("input", 0):
        # Anthropic's count of the input leaves out the cache, and hand-written code tends to pass it on.
        if counts.get("total") != counts["input"] + counts.get("output", 0) + cached:
            reading.doubts += ("unclear_cache",)
        counts["input"] += cached
