"""Where a posted run states a thing outright, that stands in place of what the fold worked out."""

from collections.abc import Iterable, Sequence

from spanfold.fold.calls import Call
from spanfold.mapping.facts import Facts
from spanfold.model.record import StoredFacts
from spanfold.model.trace import PREVIEW_CHARS, RunSummary


def first_posting(spans: list[Facts], stored: Sequence[StoredFacts]) -> list[Facts]:
    """Two servers may each accept a run under one id. The later of the two adds nothing."""
    if len({span.posted.digest for span in spans if span.posted}) < 2:
        return spans
    arrived = {record[0]: record[2] for record in sorted(stored, key=lambda record: -record[2])}
    _, first = min((arrived[span.record_id], span.posted.digest) for span in spans if span.posted)
    return [span for span in spans if not span.posted or span.posted.digest == first]


def add_stated(summary: RunSummary, run: Facts, calls: list[Call]) -> None:
    if posted := run.posted:
        summary.status = posted.status or "success"
        summary.error_message = posted.error_message
        summary.complete = not posted.running
        summary.agent_ended = summary.complete or posted.agent_ended
        summary.is_run = posted.is_run or bool(summary.llm_call_count or summary.tool_names)
        summary.turn_index = posted.turn_index
        summary.user_input = _uncut(summary.user_input, (call.question for call in calls))
        summary.final_output = _uncut(summary.final_output, (call.answer for call in reversed(calls)))


def _uncut(text: str | None, candidates: Iterable[str | None]) -> str | None:
    """The SDK cuts a run's text at 200 or 2,000 characters, while its model calls have the rest."""
    # The cut may have fallen in white space, which is gone by now.
    if not text or not any(0 <= cut - len(text) <= 2 for cut in (PREVIEW_CHARS, 2000)):
        return text
    return next((whole for whole in candidates if whole and whole.startswith(text)), text)
