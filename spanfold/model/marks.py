"""What a run's row says of its evaluators' scores and its annotations, so that SQL can find the run."""

from collections.abc import Iterable
from typing import Literal

from xxhash import xxh3_64_hexdigest

from spanfold.model.evaluation import Annotation
from spanfold.model.trace import RunSummary

EVALUATOR = "evaluator:"
"""With an evaluator's id after it, the source of that evaluator's scores."""

# The keys of a run's metadata that say which row of a dataset it was made for, and in which pass.
OWN_NAME = "spanfold"
"""The service and the scope of the records that Spanfold writes itself."""
ROW_MARK, PASS_MARK = "dataset.row", "dataset.pass"
REPLAY_TASK = "replay task"
"""The kind of entity that says which run is a replay of which."""
NOTHING_EXPECTED = "the run names no dataset row that has an expected output"
"""The reason of a judge that does not apply to a run. Stored scores are known by these words."""

ScoreState = Literal["passed", "failed", "labelled", "undecided", "stale"]
AnnotationMark = Literal[
    "any", "none", "good", "bad", "thumbs_up", "thumbs_down", "needs_correction", "correct", "partial",
    "incorrect",
    "add_to_dataset",
]  # fmt: skip
FLAGGED, AUTHOR = "flagged", "by:"
_OPINIONS: dict[object, str] = dict.fromkeys(("thumbs_up", "correct", 4, 5), "good") | dict.fromkeys(
    ("thumbs_down", "needs_correction", "incorrect", 1, 2), "bad"
)


def basis_of(run: RunSummary) -> str:
    """Changes when the run does, and not with its scores or its prices."""
    told = (run.status, run.span_count, run.llm_call_count, run.duration_ms, run.total_tokens, run.tool_names)
    # An empty text is stored as none.
    return xxh3_64_hexdigest(repr((told, run.user_input or "", run.final_output or "")).encode())[:12]


def score_marks(run: RunSummary, scores: Iterable[tuple[str, str, ScoreState]]) -> list[str]:
    """Takes each score's evaluator, its version as REVISION.BASIS, and its state."""
    basis, marks = basis_of(run), []
    for evaluator_id, version, state in scores:
        revision, _, own_basis = version.partition(".")
        if own_basis == basis:
            marks += [score_mark(evaluator_id, revision), score_mark(evaluator_id, state)]
        else:
            marks.append(score_mark(evaluator_id, "stale"))
    return marks


def score_mark(evaluator_id: str, revision_or_state: int | str) -> str:
    return f"{evaluator_id} {revision_or_state}"


def annotation_marks(annotation: Annotation) -> tuple[str, ...]:
    said = (annotation.label, annotation.correctness, annotation.rating)
    # A skill's rating is no opinion of the run.
    opinion = not annotation.skill_name and next(filter(None, map(_OPINIONS.get, said)), None)
    marks = (
        "any",
        annotation.label,
        annotation.correctness,
        opinion,
        annotation.flagged_for_review and FLAGGED,
        annotation.add_to_dataset and "add_to_dataset",
        annotation.author and AUTHOR + annotation.author[:200],
    )
    return tuple(mark for mark in marks if mark)
