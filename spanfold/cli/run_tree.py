"""One run as lines of text."""

from collections.abc import Iterator

from spanfold.cli.terminal import one_line, plain
from spanfold.display.status import status_of
from spanfold.display.steps import Step, run_steps
from spanfold.display.units import cost, count, duration
from spanfold.model.doubts import in_words
from spanfold.model.trace import RunSummary, RunTrace, TokenCounts

_MAX_INDENT = 20
_OUTCOMES = {True: "passed", False: "failed", None: None}


def run_lines(run: RunTrace) -> Iterator[str]:
    yield _headline(run)
    yield _joined(
        f"{run.started_at:%Y-%m-%d %H:%M:%S} UTC",
        duration(run.duration_ms),
        _tokens(run),
        cost(run),
    )
    facts = [
        ("Session", run.session_id),
        ("Parent", run.parent_trace_id),
        ("Input", run.user_input),
        ("Output", run.final_output),
        ("Error", run.error_message),
        *(("Doubt", f"{in_words(doubt)} ({doubt})") for doubt in run.doubts),
        (
            "Prompt",
            run.prompt and _joined(run.prompt.version and f"v{run.prompt.version}", run.prompt.source),
        ),
        ("Arm", run.experiment and _joined(run.experiment.arm, run.experiment.id)),
        ("Offered", ", ".join(run.skills_offered_in_prompt or ())),
        ("Delivered", ", ".join(run.skills_delivered or ())),
        ("Loaded", ", ".join(run.skills_loaded_by_agent or ())),
        ("Verdict", run.eval_verdict),
        *(
            ("Score", _joined(each.name, each.label, each.score, _OUTCOMES[each.passed], f"({each.source})"))
            for each in run.eval_scores
        ),
        *(("Child", _headline(child)) for child in run.children),
    ]
    yield from (f"{label + ':':11}{one_line(text, 500)}" for label, text in facts if text)
    if run.spans or run.llm_calls:
        yield ""
    rails: list[str] = []
    for step in run_steps(run):
        del rails[step.depth :]
        yield "".join(rails[-_MAX_INDENT:]) + ("└─ " if step.is_last else "├─ ") + _label(step)
        rails.append("   " if step.is_last else "│  ")


def _headline(run: RunSummary) -> str:
    return _joined(run.agent_name, run.id, status_of(run))


def _label(step: Step) -> str:
    span, call = step.span, step.call
    failed = next((part for part in (span, call) if part and part.status == "error"), None)
    error = (
        failed and f"ERROR {one_line(failed.error_message or (span and span.output_preview), 200)}".strip()
    )
    if call:
        return _joined("llm", call.model_name, duration(call.latency_ms), _tokens(call), cost(call), error)
    return (
        _joined(span.span_type, span.tool_name or span.name, duration(span.duration_ms), error)
        if span
        else ""
    )


def _tokens(counts: TokenCounts) -> str | None:
    if counts.total_tokens is None:
        return None
    return f"{count(counts.input_tokens) or '?'} → {count(counts.output_tokens) or '?'} tokens"


def _joined(*parts: object) -> str:
    return "  ".join(plain(part) for part in parts if part is not None and part != "")
