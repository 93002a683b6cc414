"""Makes a dataset's row from a run."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from spanfold.evaluation.datasets.shapes import DatasetRow
from spanfold.fold.detail.annotations import annotations
from spanfold.fold.detail.content import agent_around, fill_call, tools_offered
from spanfold.fold.detail.outline import last_chat, outline_call, uncut
from spanfold.fold.run import FoldedRun
from spanfold.mapping.attribute_names import ANNOTATION_EVENT
from spanfold.mapping.content.json_values import to_text
from spanfold.model.evaluation import Annotation
from spanfold.model.marks import annotation_marks
from spanfold.model.message import Media, Message
from spanfold.model.trace import QUIET_SECONDS_OTHERWISE, RUN_TEXT_CHARS, LlmCallRecord, RunSummary
from spanfold.providers.history import completed_history
from spanfold.runs.reading import Runs

_LONGEST_WAIT = timedelta(seconds=QUIET_SECONDS_OTHERWISE)


def rows_of(runs: Runs, dataset_id: str, folded: list[FoldedRun]) -> Iterator[tuple[FoldedRun, DatasetRow]]:
    def records(run: FoldedRun) -> set[int]:
        call = last_chat(run)
        return {facts.record_id for facts in (*call.records, *agent_around(call))} if call else set()

    for run, library in runs.libraries([(run, records(run)) for run in folded]):
        # A child run has a say in its parent's status.
        summary, call = runs.outlines([run])[0] if run.row.child_ids else run.row.summary, last_chat(run)
        notes = [remark.record_id for remark in run.remarks if remark.name == ANNOTATION_EVENT]
        said = annotations(run, runs.content(run, notes)) if notes else []
        corrections = [each for each in said if each.corrected_output]
        correction = max(corrections, key=lambda each: each.updated_at or each.created_at, default=None)
        record = fill_call(outline_call(call, run), call.records, library).record if call else None
        history = (record and record.rendered_input) or [Message("user", summary.user_input)]
        asked = (message.content for message in reversed(history) if message.role == "user")
        answer = uncut(summary.final_output, [record.output.content] if record and record.output else [])
        expected = (
            correction.corrected_output
            if correction
            else answer
            if _is_fit(summary, said, answer, record)
            else None
        )
        messages, tools = completed_history(
            [*history, Message("assistant", expected)],
            tools_offered(call, library) if call else [],
            _image_url,
        )
        yield (
            run,
            DatasetRow(
                id=f"{dataset_id}.{run.key.trace_id.hex()}",
                trace_id=summary.id,
                agent_name=summary.agent_name,
                input=uncut(summary.user_input, asked),
                expected_output=expected,
                is_corrected=bool(correction),
                messages=[*map(_as_chat, messages)],
                tools=[{"type": "function", "function": tool._asdict()} for tool in tools],
            ),
        )


def _is_fit(run: RunSummary, said: list[Annotation], answer: str | None, call: LlmCallRecord | None) -> bool:
    """Whether the run's own answer may stand as the right one. A reviewer's word outranks the scores."""
    reviews = [each for each in said if not each.skill_name]
    marks = {mark for each in reviews for mark in annotation_marks(each)}
    is_faulted = any(
        each.error_categories or (each.score is not None and each.score < 0.5) for each in reviews
    )
    # An answer of which only the start is known would teach a model to break off.
    if len(answer or "") == RUN_TEXT_CHARS or is_faulted or marks & {"bad", "partial"}:
        return False
    is_cut_off = call is not None and call.finish_reason in ("length", "content_filter", "error")
    may_go_on = not run.agent_ended and datetime.now(UTC) - run.created_at < _LONGEST_WAIT
    has_failed = run.status == "error" or run.eval_outcome == "fail"
    return "good" in marks or not (has_failed or is_cut_off or may_go_on)


def _image_url(media: Media) -> str | None:
    if media.is_inline_image:
        return media.data_uri
    is_on_the_web = (media.uri or "").startswith(("https://", "http://"))
    return media.uri if media.modality == "image" and is_on_the_web else None


def _as_chat(message: Message) -> dict[str, Any]:
    chat: dict[str, Any] = {
        "role": "system" if message.role == "developer" else message.role,
        "content": message.content,
    }
    if message.role == "tool":
        return chat | {"content": message.content or "", "tool_call_id": message.tool_call_id}
    if message.media and message.role == "user":
        texts = [{"type": "text", "text": message.content}] if message.content else []
        chat["content"] = texts + [
            {"type": "image_url", "image_url": {"url": _image_url(each)}} for each in message.media
        ]
    if message.tool_calls:
        chat["tool_calls"] = [
            {
                "id": each.id,
                "type": "function",
                "function": {"name": each.name, "arguments": to_text(each.arguments or {})},
            }
            for each in message.tool_calls
        ]
    return chat
