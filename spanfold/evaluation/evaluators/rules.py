"""Checks that need no model.

Their reasons hold nothing that was said, since they outlast `--drop-content`.
"""

import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from spanfold.display.units import counted, dollars, duration
from spanfold.evaluation.evaluators.shapes import Check, Result, RuleName, compiled_pattern, compiled_schema
from spanfold.evaluation.evaluators.subject import Subject
from spanfold.insights.problems.checks import CHECKS, tool_loop
from spanfold.mapping.content.json_values import decode_json
from spanfold.model.insights import ProblemKind
from spanfold.model.trace import RUN_TEXT_CHARS

_MAX_STEPS_COMPARED = 2000
_CUT = Result(None, f"only the first {RUN_TEXT_CHARS:,} characters of the answer are known")
_NO_TEXT = Result(None, "the run has no recorded input or output")


def apply_rule(check: Check, subject: Subject) -> Result:
    assert check.rule, "a deterministic evaluator has one"
    passed, reason, *_ = _RULES[check.rule](check, subject)
    return Result(passed, reason, None if passed is None else float(passed))


def _finished(check: Check, subject: Subject) -> Result:
    if subject.run.status == "error":
        return Result(False, "the run ended in an error")
    has_ended = subject.run.agent_ended
    return Result(has_ended, "the run finished" if has_ended else "the run has not ended")


def _has_answer(check: Check, subject: Subject) -> Result:
    if (subject.run.final_output or "").strip():
        return Result(True, "the run gave an answer")
    return Result(False, "the run gave no answer") if subject.run.user_input else _NO_TEXT


def _valid_json(check: Check, subject: Subject) -> Result:
    if not subject.answer:
        return _has_answer(check, subject)
    try:
        value = msgspec.json.decode(subject.answer.encode(errors="replace"))
    except (msgspec.DecodeError, RecursionError):
        if len(subject.answer) == RUN_TEXT_CHARS:
            return _CUT
        return Result(False, "the answer is not JSON")
    if check.json_schema is None:
        return Result(True, "the answer is JSON")
    if error := next(compiled_schema(json.dumps(check.json_schema)).iter_errors(value), None):
        return Result(False, f"the answer breaks the schema's rule /{'/'.join(map(str, error.schema_path))}")
    return Result(True, "the answer fits the schema")


def _pattern(check: Check, subject: Subject) -> Result:
    if not (subject.answer or subject.run.user_input):
        return _NO_TEXT
    matches = bool(compiled_pattern(check.pattern).search(subject.answer.encode(errors="replace").decode()))
    if not matches and len(subject.answer) == RUN_TEXT_CHARS:
        return _CUT
    return Result(
        matches == check.must_match, f"the answer {'matches' if matches else 'does not match'} the pattern"
    )


def _no_failed_tool(check: Check, subject: Subject) -> Result:
    failed = list(dict.fromkeys(name for name, status in subject.tools if status == "error"))
    return Result(not failed, f"failed: {', '.join(failed[:10])}" if failed else "no tool step failed")


def _no_tool_loop(check: Check, subject: Subject) -> Result:
    limit = check.limit or 1
    frequent = {name for name, times in Counter(name for name, _ in subject.tools).items() if times > limit}
    steps = subject.steps(lambda facts: facts.tool_name in frequent, _MAX_STEPS_COMPARED) if frequent else ()
    calls = Counter(
        (step.tool_name, step.input is not None and hash(_one_spelling(step.input))) for step in steps
    )
    repeated = [(name, arguments, times) for (name, arguments), times in calls.most_common() if times > limit]
    for name, arguments, times in repeated:
        if arguments is not False:
            return Result(False, f"{name} ran {counted(times, 'times')} with the same arguments")
    if repeated:
        return Result(None, f"{repeated[0][0]} ran often, and its arguments were not recorded")
    return Result(True, "no tool call was repeated too often")


def _one_spelling(arguments: Any) -> str:
    return json.dumps(decode_json(arguments), sort_keys=True, default=str)


def _has_no_such_problem(kind: ProblemKind, check: Check, subject: Subject) -> Result:
    story = subject.story
    finding = tool_loop(story, check.limit or 1) if kind == "tool_loop" else CHECKS[kind](story)
    return Result(None if finding.is_there is None else not finding.is_there, finding.reason)


def _max_cost(check: Check, subject: Subject) -> Result:
    run, limit = subject.run, check.limit or 0
    is_within = (run.cost_usd or 0) <= limit
    if is_within and (run.cost_partial or (run.cost_usd is None and run.llm_call_count)):
        return Result(None, "some of the run's cost is not known")
    return Result(is_within, f"{dollars(run.cost_usd or 0)} against a limit of {dollars(limit)}")


def _max_duration(check: Check, subject: Subject) -> Result:
    took, limit = subject.run.duration_ms, check.limit or 0
    return Result(took <= limit, f"{duration(took)} against a limit of {duration(limit)}")


_RULES: dict[RuleName, Callable[[Check, Subject], Result]] = {
    "finished": _finished,
    "has_answer": _has_answer,
    "valid_json": _valid_json,
    "pattern": _pattern,
    "no_failed_tool": _no_failed_tool,
    "no_tool_loop": _no_tool_loop,
    "max_cost": _max_cost,
    "max_duration": _max_duration,
    **{kind: partial(_has_no_such_problem, kind) for kind in CHECKS},
}
