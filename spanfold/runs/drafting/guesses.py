"""What each shape of span probably is. The guesses are bolder than inference, as a person checks them."""

import re
from collections.abc import Iterator
from typing import Any

from more_itertools import all_equal

from spanfold.fold.run import FoldedRun
from spanfold.fold.sightings import tools_of
from spanfold.fold.tree import Node
from spanfold.mapping.content.gist import answer_in, question_in
from spanfold.mapping.facts import Kind
from spanfold.mapping.inference.inside import decoded
from spanfold.mapping.inference.meanings import is_a_models_name, meaning_of, plainly
from spanfold.mapping.interpret import has_a_dialect
from spanfold.mapping.scalars import as_count, as_label
from spanfold.mapping.vocabulary import finish_reason
from spanfold.runs.drafting.shapes import Place, Shape, Span

Guess = dict[str, Any]
"""A rule's keys but for `match`. A value is a `Place`, or as TOML will have it."""

_CALLS = (Kind.CHAT, Kind.EMBEDDING)
# For each count: what inference calls it, and further words for it.
_COUNTS = {
    "cache_creation_tokens": ("cache_write", {"cw"}),
    "cache_read_tokens": ("cache_read", {"cached", "cache", "cr", "reused"}),
    "reasoning_tokens": ("reasoning", {"reasoning", "thinking"}),
    "output_tokens": (
        "output",
        {"out", "output", "completion", "ct", "generated", "reply", "answer", "down"},
    ),
    "input_tokens": ("input", {"in", "input", "prompt", "pt", "sent", "up"}),
}
_NO_COUNT = {
    "ms",
    "bytes",
    "chars",
    "len",
    "length",
    "max",
    "limit",
    "latency",
    "duration",
    "time",
    "messages",
    "code",
}
_IS_A_CALL = re.compile(
    r"llm|prompt_driver|completion|inference|chat_model|model.(?:call|invoke|request)"
).search
_IS_A_TOOL = re.compile(r"(?:^|[\W_])(?:tool|action|function|skill)(?:$|[\W_])").search
_ASKED = {"question", "query", "message", "msg", "prompt", "input", "ask", "request", "task", "q", "inbound"}
_ANSWERED = {"answer", "reply", "response", "output", "result", "completion", "outbound"}
_ARGUMENTS = {"args", "arguments", "params", "parameters", "kwargs", "input", "inputs", "in"}
_APPS = [["app", "name"], ["guard", "name"], ["workflow", "name"], ["flow", "name"]]
_SESSIONS = {"session", "conversation", "conv", "convo", "thread", "chat", "dialog", "dialogue"}


def guesses(shapes: list[Shape]) -> Iterator[tuple[Shape, Guess, str]]:
    """Gives each guess with its reason, in words."""
    steps = {span.node for shape in shapes for span in shape.spans if _is_a_step(span.node)}
    calls = []
    # A step's outermost span stands for it, and `shapes` has the outer ones first.
    shapes = [shape for shape in shapes if _may_lack_something(shape)]
    for shape in shapes:
        if (guess := _call(shape, steps)) is not None:
            calls.append(shape)
            steps.update(span.node for span in shape.spans)
            yield shape, guess, "These look like model calls."
        elif (guess := _tool(shape, steps)) is not None:
            steps.update(span.node for span in shape.spans)
            yield shape, guess, "These look like tools."
    asked = {span.run.key for shape in calls for span in shape.spans}
    for shape in shapes:
        is_in_a_run = any(span.run.key in asked or span.run.calls for span in shape.spans)
        if is_in_a_run and _starts_a_turn(shape):
            yield (
                shape,
                {"starts_turn": True},
                "One trace holds several turns, and each begins with one of these.",
            )
        if is_in_a_run and (guess := _about_the_run(shape)):
            yield shape, guess, "These tell of the whole run."


def _may_lack_something(shape: Shape) -> bool:
    """A dialect knows its own framework's spans better than a guess does, unless their run is in doubt."""
    return any(
        not has_a_dialect(span.source) or "unread_attributes" in span.run.row.summary.doubts
        for span in shape.spans
    )


def _is_a_step(node: Node) -> bool:
    return node.facts.kind in (*_CALLS, Kind.TOOL)


def _is_guessed(shape: Shape, kinds: tuple[Kind, ...]) -> bool:
    return all(span.node.facts.kind in kinds and span.node.facts.role.is_tentative for span in shape.spans)


def _is_free(shape: Shape, steps: set[Node], is_for_a_call: bool) -> bool:
    """It is no step yet, holds none, and is not a part of one. A call may be made inside a tool."""
    for _, node, *_ in shape.spans:
        above = [each for each in node.path_from_top() if each in steps]
        below = list(node.children)
        for each in below:
            below += each.children
        is_a_part = above and not (is_for_a_call and above[-1].facts.kind is Kind.TOOL)
        if is_a_part or node.facts.kind is Kind.AGENT or not steps.isdisjoint(below):
            return False
    return True


def _call(shape: Shape, steps: set[Node]) -> Guess | None:
    is_a_call = all(span.node.facts.kind in _CALLS for span in shape.spans)
    model = shape.find(lambda _, value: is_a_models_name(value)) or _meaning(shape, "model")
    found: Guess = {"model": model} | _counts(shape, has_a_model=model is not None)
    found["finish_reason"] = _meaning(shape, "finish_reason") or shape.find(
        lambda place, value: place.words[-1:] != ["status"] and finish_reason(value) in ("stop", "tool_calls")
    )
    found["input"] = _meaning(shape, "sent", "request") or _text(shape, _ASKED)
    found["output"] = _meaning(shape, "produced", "response") or _text(shape, _ANSWERED)
    if is_a_call:
        return _missing(shape, found) or (_restated(shape, found) if _is_guessed(shape, _CALLS) else None)
    has_counts = {"input_tokens", "output_tokens"} <= found.keys()
    has_counts = has_counts and any(map(as_count, shape.values[found["input_tokens"]]))
    has_a_model = model is not None and is_a_models_name(shape.values[model][0])
    holds_others = any(child.children for span in shape.spans for child in span.node.children)
    is_named = _IS_A_CALL(plainly(shape.pattern)) and not holds_others
    # A name alone says little, so it counts only where no call has been found.
    is_named = is_named and not any(span.run.calls for span in shape.spans)
    if (has_counts or has_a_model or is_named) and _is_free(shape, steps, is_for_a_call=True):
        return {"kind": "llm"} | _with_the_cache(shape, found)
    return None


def _restated(shape: Shape, found: Guess) -> Guess:
    """Inference reads these already. The rule says from where, so that a wrong guess can be corrected."""
    told = {"model": "request_model", "finish_reason": "finish_reason"}
    same = {
        field: place
        for field, place in found.items()
        if (field in _COUNTS and meaning_of(place.name))
        or (
            field in told
            and all(
                span.values.get(place) in (None, getattr(span.reading, told[field])) for span in shape.spans
            )
        )
    }
    has_several = any("several_calls" in span.reading.doubts for span in shape.spans)
    return {"kind": "llm"} | ({} if has_several else _with_the_cache(shape, same))


def _missing(shape: Shape, found: Guess) -> Guess:
    """Gives the fields that the calls lack, and their spans have."""
    calls = [call for span in shape.spans for call in span.run.calls if span.node in call.spans]
    usages = [call.facts.usage for call in calls if call.facts.usage]
    has = {
        "model": any(call.model_name for call in calls),
        "finish_reason": any(call.finish_reason not in (None, "error") for call in calls),
        "input": any(call.question for call in calls),
        "output": any(call.answer or call.facts.tool_names for call in calls),
        **{
            field: any(getattr(each, name) is not None for each in usages)
            for field, (name, _) in _COUNTS.items()
        },
    }
    missing = {field: place for field, place in found.items() if place and not has[field]}
    if not missing.keys().isdisjoint(_COUNTS):
        missing |= {field: place for field, place in found.items() if field in _COUNTS}
    is_guessed = missing and _is_guessed(shape, _CALLS)
    return (_restated(shape, found) if is_guessed else {}) | _with_the_cache(shape, missing)


def _counts(shape: Shape, has_a_model: bool) -> Guess:
    numbers = {
        place: seen
        for place, seen in shape.values.items()
        if all(as_count(each) is not None for each in seen) and _NO_COUNT.isdisjoint(place.words)
    }
    found: Guess = {}
    for field, (meaning, _) in _COUNTS.items():
        found[field] = next((place for place in numbers if meaning_of(place.name) == meaning), None)
    for field, (_, words) in _COUNTS.items():
        unnamed = (place for place in numbers if not meaning_of(place.name) and place not in found.values())
        likely = (place for place in unnamed if has_a_model or "tok" in place.name.lower())
        found[field] = found[field] or next(
            (place for place in likely if words.intersection(place.words[-2:])), None
        )
    return {field: found[field] for field in reversed(found) if found[field]}


def _with_the_cache(shape: Shape, found: Guess) -> Guess:
    """Anthropic's count of the input leaves out the cache, as does any that is smaller than the cache's."""
    found = {field: place for field, place in found.items() if place}
    parts = [found[field] for field in ("cache_read_tokens", "cache_creation_tokens") if field in found]

    def is_apart(span: Span) -> bool:
        cached = sum(as_count(span.values.get(place)) or 0 for place in parts)
        return cached > (as_count(span.values.get(found["input_tokens"])) or 0)

    if parts and "input_tokens" in found:
        is_anthropics = any(
            "claude" in str(value)[:100] for span in shape.spans for value in span.values.values()
        )
        is_own = not found["input_tokens"].name.startswith(("gen_ai.", "llm.token_count"))
        if (is_anthropics and is_own) or any(map(is_apart, shape.spans)):
            return {
                field.replace("input_tokens", "uncached_input_tokens"): place
                for field, place in found.items()
            }
    return found


def _tool(shape: Shape, steps: set[Node]) -> Guess | None:
    requested = {name for span in shape.spans for call in span.run.calls for name in call.facts.tool_names}
    named = shape.find(lambda _, value: as_label(value) in requested) or _meaning(shape, "tool")
    names = [span.source.name for span in shape.spans]
    asked_for = next((name for name in sorted(requested, key=len, reverse=True) if name in names[0]), None)
    found: Guess = {
        "input": _meaning(shape, "sent")
        or shape.find(lambda place, _: _ARGUMENTS.intersection(place.words[-1:])),
        "output": _meaning(shape, "produced")
        or shape.find(lambda place, _: (_ANSWERED | {"out"}).intersection(place.words[-1:])),
    }
    if all(span.node.facts.kind is Kind.TOOL for span in shape.spans):
        lacking = {
            side: place
            for side, place in found.items()
            if place and not getattr(shape.spans[0].reading, side)
        }
        is_misnamed = named and any(
            span.node.facts.tool_name != span.values.get(named) for span in shape.spans
        )
        return (lacking | ({"tool_name": named} if is_misnamed else {})) or None
    is_likely = bool(named or asked_for or _IS_A_TOOL(plainly(shape.pattern)))
    is_likely = is_likely and all(_lacks_tools(span.run) for span in shape.spans)
    is_below_others = all(span.node.parent for span in shape.spans)
    if not (is_likely and is_below_others and _is_free(shape, steps, is_for_a_call=False)):
        return None
    named = named or shape.find(
        lambda place, value: place.words[-1:] in (["name"], ["fn"]) and as_label(value)
    )
    in_the_name = names[0].replace(asked_for, "{}", 1) if asked_for and all_equal(names) else shape.pattern
    # In `TicketTool.run()`, the class is the tool.
    in_the_name = (
        in_the_name if "{}" in in_the_name else re.sub(r"^[A-Z]\w+(?=\.\w+(?:\(\))?$)", "{}", in_the_name)
    )
    tool_name = named or ({"span_name": in_the_name} if "{}" in in_the_name else None)
    return {
        field: place for field, place in {"kind": "tool", "tool_name": tool_name, **found}.items() if place
    }


def _lacks_tools(run: FoldedRun) -> bool:
    found = len(tools_of(run.structure))
    return not found or found < sum(len(call.facts.tool_names) for call in run.calls)


def _starts_a_turn(shape: Shape) -> bool:
    """It comes once before each question's first call, and has that question or that call."""
    several = [span for span in shape.spans if "several_turns" in span.run.row.summary.doubts]
    if not several or any(_is_a_step(span.node) for span in several):
        return False
    run = several[0].run
    own = [span for span in several if span.run is run]
    firsts = [
        call for at, call in enumerate(run.calls) if not at or call.question != run.calls[at - 1].question
    ]
    ends = [0, *(run.calls[run.calls.index(call) - 1].lead.end for call in firsts[1:])]
    return len(own) == len(firsts) and all(
        after <= span.node.facts.start <= call.lead.start
        for span, call, after in zip(own, firsts, ends, strict=True)
    )


def _about_the_run(shape: Shape) -> Guess:
    summaries, found = [span.run.row.summary for span in shape.spans], {}
    is_outermost = all(
        span.node.parent is None or span.node in span.run.structure.agents.own or _holds_every_call(span)
        for span in shape.spans
    )
    if not is_outermost or any(_is_a_step(span.node) for span in shape.spans):
        return {}
    is_stated = any(span.node.facts.question and not span.node.facts.gist_is_guessed for span in shape.spans)
    if not is_stated or not any(run.user_input for run in summaries):
        found["user_input"] = _meaning(shape, "question") or _text(shape, _ASKED, question_in)
        if found["user_input"] and not all(_was_asked(span, found["user_input"]) for span in shape.spans):
            del found["user_input"]
    if not is_stated or not any(run.final_output for run in summaries):
        found["final_output"] = _meaning(shape, "answer") or _text(shape, _ANSWERED, answer_in)
    if not any(run.session_id for run in summaries):
        found["session_id"] = _id_of(shape, _SESSIONS)
    if not any(run.user_id for run in summaries):
        found["user_id"] = _id_of(shape, {"user", "customer", "enduser", "requester", "employee"})
    if not any(
        span.run.structure.agents.entry and span.run.structure.agents.entry.agent for span in shape.spans
    ):
        found["agent_name"] = _id_of(shape, {"agent", "bot", "assistant", "persona"})
        found["agent_name"] = found["agent_name"] or shape.find(lambda place, _: place.words[-2:] in _APPS)
    return {field: place for field, place in found.items() if place}


def _was_asked(span: Span, place: Place) -> bool:
    """What the user said goes to the model, perhaps inside a template."""
    asked = [call.question for call in span.run.calls if call.question]
    text = question_in(decoded(span.values.get(place)))
    return not (asked and text) or any(text.strip()[:50] in question for question in asked)


def _holds_every_call(span: Span) -> bool:
    calls = span.run.calls
    return bool(calls) and all(call.node and span.node in call.node.path_from_top() for call in calls)


def _meaning(shape: Shape, *meanings: str) -> Place | None:
    return shape.find(lambda place, _: meaning_of(place.name) in meanings)


def _text(shape: Shape, words: set[str], text_in: Any = bool) -> Place | None:
    def fits(place: Place, value: Any) -> bool:
        last = [word for word in place.words if word not in ("text", "body", "content", "value", "json")][-1:]
        is_meant = bool(words.intersection(last)) and "expected" not in place.words
        return is_meant and as_count(value) is None and bool(text_in(decoded(value)))

    return shape.find(fits)


def _id_of(shape: Shape, words: set[str]) -> Place | None:
    def fits(place: Place, value: Any) -> bool:
        last = [word for word in place.words if word not in ("id", "name", "key", "ref", "email", "uuid")][
            -1:
        ]
        is_short = len(as_label(value) or " " * 100) < 100 and not isinstance(decoded(value), dict)
        is_told = is_short and str(value).lower() not in ("unknown", "none", "null")
        return bool(words.intersection(last)) and is_told and "user_agent" not in plainly(place.name)

    return shape.find(fits)
