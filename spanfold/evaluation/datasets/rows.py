"""Makes a dataset's row from a run."""

from collections.abc import Iterator, Sequence
from typing import Any

from spanfold.evaluation.datasets.shapes import DatasetRow
from spanfold.fold.detail.annotations import annotations
from spanfold.fold.detail.content import agent_around, fill_call, tools_offered
from spanfold.fold.detail.outline import last_chat, outline_call, uncut
from spanfold.fold.run import FoldedRun
from spanfold.mapping.attribute_names import ANNOTATION_EVENT
from spanfold.mapping.content.json_values import to_text
from spanfold.model.message import Media, Message
from spanfold.model.trace import RUN_TEXT_CHARS, LlmCallRecord, RunSummary
from spanfold.providers.history import completed_history
from spanfold.runs.reading import Runs


def rows_of(runs: Runs, dataset_id: str, folded: list[FoldedRun]) -> Iterator[tuple[FoldedRun, DatasetRow]]:
    def records(run: FoldedRun) -> set[int]:
        call = last_chat(run)
        return {facts.record_id for facts in (*call.records, *agent_around(call))} if call else set()

    for run, library in runs.libraries([(run, records(run)) for run in folded]):
        # A child run has a say in its parent's status.
        summary, call = runs.outlines([run])[0] if run.row.child_ids else run.row.summary, last_chat(run)
        notes = [remark.record_id for remark in run.remarks if remark.name == ANNOTATION_EVENT]
        corrections = (
            [each for each in annotations(run, runs.content(run, notes)) if each.corrected_output]
            if notes
            else []
        )
        correction = max(corrections, key=lambda each: each.updated_at or each.created_at, default=None)
        record = fill_call(outline_call(call, run), call.records, library).record if call else None
        history = (record and record.rendered_input) or [Message("user", summary.user_input)]
        asked = (message.content for message in reversed(history) if message.role == "user")
        answer = uncut(summary.final_output, [record.output.content] if record and record.output else [])
        expected = (
            correction.corrected_output
            if correction
            else answer
            if _is_fit(summary, run.row.review_marks, answer, record)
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


def _is_fit(
    summary: RunSummary, marks: Sequence[str], answer: str | None, last_call: LlmCallRecord | None
) -> bool:
    """Whether the run's own answer may stand as the right one. A reviewer's word outranks the scores."""
    # An answer of which only the start is known would teach a model to break off.
    if len(answer or "") == RUN_TEXT_CHARS or "bad" in marks or "partial" in marks:
        return False
    is_cut_off = last_call is not None and last_call.finish_reason == "length"
    return "good" in marks or not (summary.status == "error" or summary.eval_outcome == "fail" or is_cut_off)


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
