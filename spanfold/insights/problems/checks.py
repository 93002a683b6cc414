"""Each kind of problem, as a plain fact about one run."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from spanfold.insights.problems.loops import longest_loop
from spanfold.insights.problems.results import is_an_error, is_nothing
from spanfold.insights.problems.wording import asks_the_same, giving_up
from spanfold.insights.story import ModelCall, Story, ToolUse
from spanfold.model.insights import ProblemKind
from spanfold.storage.runs.neighbours import QUESTION_CHARS

USUAL_REPEATS = 3
_COMPARED_CHARS = 1000
# Some agents send a tool's result or their own notes in the user's role.
_NO_PERSON = ("Observation", "<", "{", "[")


class Finding(NamedTuple):
    is_there: bool | None
    """It is None if the run lacks the content that would show it."""
    reason: str
    """It holds nothing that was said, since a score outlasts `--drop-content`."""
    step: ModelCall | ToolUse | None = None
    quote: str | None = None


def tool_loop(story: Story, limit: float = USUAL_REPEATS) -> Finding:
    if len(loop := longest_loop(story.uses)) > limit:
        return Finding(
            True, f"{loop[0].name} ran {len(loop):,} times to no effect", loop[1], loop[0].arguments
        )
    if len(unrecorded := [use for use in story.uses if use.arguments is None]) > limit:
        ((often, times),) = Counter(use.name for use in unrecorded).most_common(1)
        if times > limit:
            return Finding(None, f"{often} ran often, and its arguments were not recorded")
    return Finding(False, "no tool was repeated to no effect")


def _error_in_result(story: Story) -> Finding:
    return _among_results(story, lambda use: is_an_error(use.result or ""), "an error")


def _empty_result(story: Story) -> Finding:
    return _among_results(story, lambda use: is_nothing(use.name, use.result or ""), "nothing")


def _among_results(story: Story, shows: Callable[[ToolUse], bool], what: str) -> Finding:
    uses = [use for use in story.uses if use.error is None]
    if found := next((use for use in reversed(uses) if use.result is not None and shows(use)), None):
        return Finding(True, f"{found.name} returned {what}", found, found.result)
    if uses and all(use.result is None for use in uses):
        return Finding(None, "the tools' results were not recorded")
    return Finding(False, f"no tool returned {what}")


def _cut_off(story: Story) -> Finding:
    if (last := _last_call(story)) and last.is_cut_off:
        return Finding(True, "the answer was cut off at the token limit", last, (last.answer or "")[-100:])
    return Finding(False, "the answer was not cut off")


def _gave_up(story: Story) -> Finding:
    if sentence := giving_up(story.run.final_output or ""):
        return Finding(True, "the agent said that it cannot help", _last_call(story), sentence)
    if not (story.run.final_output or story.run.user_input):
        return Finding(None, "the run has no recorded input or output")
    return Finding(False, "the agent did not say that it cannot help")


def _asked_again(story: Story) -> Finding:
    asked = [*story.earlier_questions]
    for question, call in _questions(story):
        question = question[:QUESTION_CHARS]
        if len(question) < QUESTION_CHARS and any(asks_the_same(each, question) for each in asked[-3:]):
            return Finding(True, "the user asked the same again", call, question)
        asked.append(question)
    if not story.run.user_input:
        return Finding(None, "the run has no recorded input")
    return Finding(False, "the user did not ask again")


def _questions(story: Story) -> Iterator[tuple[str, ModelCall | None]]:
    """Gives the run's input, and what the user said after each answer within the run."""
    calls = [call for call in story.calls if not call.is_aside]
    if story.run.user_input and not story.run.parent_trace_id:
        yield story.run.user_input, next(iter(calls), None)
    answered = None
    for call in calls:
        if call.prompt[1:] and answered:
            reply, said = call.prompt[-2:]
            is_a_turn = (reply.role, reply.tool_name, said.role) == ("assistant", None, "user")
            if is_a_turn and reply.text == answered and not said.text.startswith(_NO_PERSON):
                yield said.text, call
        answered = call.answer


def _last_call(story: Story) -> ModelCall | None:
    """Gives the call that wrote the answer. A title or a check of it may come later."""
    calls = [call for call in reversed(story.calls) if not (call.is_aside or call.has_failed)]
    output = (story.run.final_output or "").strip()[:_COMPARED_CHARS]
    writers = (call for call in calls if output and (call.answer or "").strip()[:_COMPARED_CHARS] == output)
    return next(writers, next(iter(calls), None))


CHECKS: dict[ProblemKind, Callable[[Story], Finding]] = {
    "tool_loop": tool_loop,
    "error_in_result": _error_in_result,
    "empty_result": _empty_result,
    "cut_off": _cut_off,
    "gave_up": _gave_up,
    "asked_again": _asked_again,
}
