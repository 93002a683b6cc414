"""Lays the steps of two runs side by side."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from operator import attrgetter
from typing import NamedTuple

from spanfold.insights.story import ModelCall, Part, Story, ToolUse
from spanfold.insights.text_diff import marked
from spanfold.model.insights import AlignedStep, ComparedStep, Difference, DifferenceKind, RunDiff, StepKind

_MAX_STEPS = 2000
_ACTIONS: tuple[DifferenceKind, ...] = ("tool_choice", "argument", "result")
_KINDS: dict[str, DifferenceKind] = {"prompt": "prompt", "tool": "tool_choice", "answer": "answer"}
_TEXTS: dict[str, DifferenceKind] = {"arguments": "argument", "result": "result"}
_PROMPTS = {"system": "system prompt", "tools": "tools' definitions", "user": "user's message"}
# After an agent's first call, these would only repeat the run's own steps.
_OF_A_FIRST_CALL = {"settings": "model's settings", "assistant": "earlier answer", "tool": "earlier result"}
_CUT_OFF, _COMPARED_CHARS = "\n[cut off at the token limit]", 10_000


class _Step(NamedTuple):
    shown: ComparedStep
    texts: dict[str, str | None]

    @property
    def label(self) -> tuple[str, str]:
        """Steps with one label can stand side by side."""
        return self.shown.kind, "" if self.shown.kind == "answer" else self.shown.name


def aligned(first: Story, second: Story, _: object = None) -> RunDiff:
    own, other = ([*_steps(story)] for story in (first, second))
    steps = [_compared(*pair) for pair in _pairs(own[:_MAX_STEPS], other[:_MAX_STEPS])]
    notices = [f"Only the first {_MAX_STEPS:,} steps are compared."] * (
        max(len(own), len(other)) > _MAX_STEPS
    )
    if any(call.is_skipped for story in (first, second) for call in story.calls):
        notices.append("A run is so large that the prompts of some calls were not read.")
    if any(None in step.texts.values() for step in own + other) or not all(
        story.run.user_input for story in (first, second)
    ):
        notices.append("Some content was not recorded, so the runs may differ in more than is shown.")
    return RunDiff(
        trace_id=first.run.id,
        with_trace_id=second.run.id,
        first_difference=_first(steps, ("prompt", *_ACTIONS))
        or _first(steps, ("answer",))
        or _first(steps, ("model",)),
        first_action_difference=_first(steps, _ACTIONS),
        steps=steps,
        notices=notices,
    )


def _steps(story: Story) -> Iterator[_Step]:
    """A call gives the new messages in its prompt, and its answer. Its requests are the tools' steps."""

    def step(kind: StepKind, name: str, at: ModelCall | ToolUse | None, **texts: str | None) -> _Step:
        span_id, call_id = (at.span_id, at.call_id) if at else (None, None)
        shown = ComparedStep(kind=kind, name=name, span_id=span_id, call_id=call_id, link=story.link_to(at))
        return _Step(shown, texts)

    if story.run.user_input and not any(call.prompt for call in story.calls[:1]):
        yield step("prompt", "user", next(iter(story.calls), None), text=story.run.user_input)
    before: dict[str, list[Part]] = {}
    answer = None
    every: list[ModelCall | ToolUse] = [*story.calls[:1], *story.uses, *story.calls[1:]]
    for each in sorted(every, key=attrgetter("start")):
        if isinstance(each, ToolUse):
            result = each.result if each.error is None else f"Failed: {each.error}"
            yield step("tool", each.name, each, arguments=each.arguments, result=result)
            continue
        earlier = before.get(each.agent_name, [])
        if each.settings and not earlier:
            yield step("prompt", "settings", each, text=each.settings)
        for place, part in enumerate(each.prompt):
            is_new = earlier[place : place + 1] != [part] and (place >= len(earlier) or part not in earlier)
            if is_new and (part.role in _PROMPTS or (part.role in _OF_A_FIRST_CALL and not earlier)):
                yield step("prompt", part.role, each, text=part.text)
        before[each.agent_name] = each.prompt or earlier
        if not each.asked_for and (answer := "Failed." if each.has_failed else each.answer):
            yield step("answer", each.model_name, each, text=answer + _CUT_OFF * each.is_cut_off)
    if (output := story.run.final_output) and output.strip()[:_COMPARED_CHARS] not in (answer or ""):
        yield step("answer", "", None, text=output)


def _pairs(first: list[_Step], second: list[_Step]) -> Iterator[tuple[_Step | None, _Step | None]]:
    """The steps that both runs begin with are paired first, since the place where they part matters most."""
    same = next(
        (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a.label != b.label), None
    )
    same = min(len(first), len(second)) if same is None else same
    yield from zip(first[:same], second[:same], strict=True)
    first, second = first[same:], second[same:]
    matcher = SequenceMatcher(
        None, [each.label for each in first], [each.label for each in second], len(first) > 500
    )
    for _, start, end, other_start, other_end in matcher.get_opcodes():
        for own, other in zip_longest(first[start:end], second[other_start:other_end]):
            if own and other and own.shown.kind != other.shown.kind:
                # A tool's step comes first, since choosing it is what differs.
                yield from sorted(
                    [(own, None), (None, other)], key=lambda pair: (pair[0] or other).shown.kind != "tool"
                )
            else:
                yield own, other


def _compared(first: _Step | None, second: _Step | None) -> AlignedStep:
    step = AlignedStep(first=first and first.shown, second=second and second.shown)
    present = first or second
    assert present, "a pair has at least one step"
    is_alike = first and second and first.label == second.label
    step.differs_in = [] if is_alike else [_KINDS[present.shown.kind]]
    for name in present.texts:
        own, other = (each.texts[name] if each else "" for each in (first, second))
        if own is not None and other is not None:
            step.texts[name] = marked(own, other)
            if is_alike and own != other:
                step.differs_in.append(_TEXTS.get(name) or _KINDS[present.shown.kind])
    if first and second and is_alike and "" != first.shown.name != second.shown.name != "":
        step.differs_in.append("model")
    return step


def _first(steps: list[AlignedStep], kinds: tuple[DifferenceKind, ...]) -> Difference | None:
    for index, step in enumerate(steps):
        if kind := next((kind for kind in step.differs_in if kind in kinds), None):
            return Difference(index, kind, _in_words(step, kind), step)
    return None


def _in_words(step: AlignedStep, kind: DifferenceKind) -> str:
    own, other = (each and each.name for each in (step.first, step.second))
    name, only = own or other or "", "the first run" if step.first else "the second run"
    match kind:
        case "prompt":
            what = (_PROMPTS | _OF_A_FIRST_CALL)[name]
            return f"The runs differ in the {what}." if own and other else f"Only {only} has this {what}."
        case "tool_choice" if own and other:
            return f"The first run calls `{own}`, and the second `{other}`."
        case "tool_choice":
            return f"Only {only} calls `{name}` here."
        case "argument":
            return f"The runs call `{name}` with different arguments."
        case "result":
            return f"`{name}` gives the runs different results."
        case "model":
            return f"The first run is answered by {own}, and the second by {other}."
    return "The runs give different answers."
