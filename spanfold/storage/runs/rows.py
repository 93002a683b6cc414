"""A run as a row of the `runs` table, and back."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, get_type_hints
from uuid import UUID

import msgspec

from spanfold.model.evaluation import scores_in_brief
from spanfold.model.experiment import in_arm
from spanfold.model.fields import is_optional_text
from spanfold.model.marks import score_marks
from spanfold.model.record import RunRow, from_micros, to_micros
from spanfold.model.search import search_form
from spanfold.model.skill import RunSkill
from spanfold.model.step_rows import STEP_COLUMNS, UNPRICED, StepRows
from spanfold.model.trace import PREVIEW_CHARS, PromptRecord, RunSummary

DELETED_VERSION = 2**63
# The id under which a run is deleted.
OWN_ID = "UUIDToNum(if(empty(group_id), id, part_id))"
SOME_RUNS = (
    "workspace = {workspace:String} AND created_at IN {times:Array(DateTime64(6, 'UTC'))} AND id IN "
    "{ids:Array(UUID)}"
)
_NO_ID = str(UUID(int=0))

_SKILL_FIELDS = (
    "skills_offered_in_prompt",
    "skills_delivered",
    "skills_loaded_by_agent",
    "skills_delivered_versions",
    "active_skills",
)
# These have columns of another form, or none. Every other field of a summary is a column of its own name.
_NOT_COPIED = {
    "started_at", "ended_at", "created_at", "user_input_preview", "final_output_preview", "prompt",
    "experiment", "compat", "metadata", "scores", *_SKILL_FIELDS,
}  # fmt: skip
_COPIED = {name: hint for name, hint in get_type_hints(RunSummary).items() if name not in _NOT_COPIED}
# An empty string stands for null in these.
_OPTIONAL_TEXT = tuple(name for name, hint in _COPIED.items() if is_optional_text(hint))
_PLAIN = tuple(name for name in _COPIED if name not in _OPTIONAL_TEXT)
_NO_STEPS = [((),) * len(fields) for fields in STEP_COLUMNS.values()]
_SCORE_COLUMNS = ("scores.name", "scores.value", "scores.passed", "scores.label")
_Names = list[str] | None
_Versions = list[RunSkill] | None
_skills = attrgetter(*_SKILL_FIELDS)
_decode_skills = msgspec.json.Decoder(tuple[_Names, _Names, _Names, _Versions, _Versions]).decode
_copied = attrgetter(*_PLAIN, *_OPTIONAL_TEXT)
_encode_lines = msgspec.json.Encoder().encode_lines
_decode_prompt = msgspec.json.Decoder(PromptRecord).decode

WRITTEN_COLUMNS = (
    "workspace", "created_at", "is_deleted", "version", "started_us", "ended_us", "child_outcomes", "prompt",
    "prompt_version", "prompt_is_fallback", "search_text", "skills", "skill_steps", "experiment_id",
    "experiment_arm", "group_id", "part_id", "call_keys", "tracer", "reach_us", "is_bare",
    "source_services",
    "source_scopes", "source_records", "unpriced_models", "record_ids", "metadata", "unpriced_calls",
    "folded_us", "score_marks", "review_marks", "last_arrival_us",
    *(f"{name}.{field}" for name, fields in STEP_COLUMNS.items() for field in fields),
    *_PLAIN, *_OPTIONAL_TEXT,
)  # fmt: skip
READ_COLUMNS = ", ".join(
    (
        *_PLAIN,
        *_OPTIONAL_TEXT,
        "prompt",
        "skills",
        "metadata",
        *_SCORE_COLUMNS,
        "experiment_id",
        "experiment_arm",
        "started_us",
        "ended_us",
        "toUnixTimestamp64Micro(created_at) AS created_us",
    )
)


def as_lines(runs: Iterable[RunRow], version_base: int, folded_us: int) -> bytes:
    """As JSONCompactEachRow, with the `WRITTEN_COLUMNS`."""
    return _encode_lines(row for run in runs for row in _to_rows(run, version_base, folded_us))


def _to_rows(run: RunRow, version_base: int, folded_us: int) -> Iterator[tuple[Any, ...]]:
    """The run's row, then a tombstone for each other key that it may have had."""
    summary, prompt = run.summary, run.summary.prompt
    values = (
        DELETED_VERSION if run.deleted else version_base + run.version,
        to_micros(summary.started_at),
        to_micros(summary.ended_at),
        [
            child_outcome(*pair)
            for name, status in run.child_outcomes
            for pair in ((status, name), (status, ""), ("", name))
        ],
        msgspec.json.encode(prompt).decode() if prompt else "",
        prompt and prompt.version,
        bool(prompt and prompt.source and prompt.source.startswith("fallback")),
        _search_text(summary),
        *_skill_columns(summary),
        *((summary.experiment.id, summary.experiment.arm) if summary.experiment else ("", "")),
        *((as_uuid(run.group_id), as_uuid(run.part_id)) if run.group_id else (_NO_ID, _NO_ID)),
        *(
            (seen.keys, seen.tracer, seen.reach_us, seen.is_bare)
            if (seen := run.sighting)
            else ((), 0, 0, False)
        ),
        *(zip(*run.sources, strict=True) if run.sources else ((), ())),
        list(run.sources.values()),
        run.unpriced_models,
        run.record_ids,
        [f"{key}={value}" for key, value in summary.metadata.items()],
        sum(call.pricing == UNPRICED and call.operation != "" for call in run.steps.calls)
        if summary.cost_partial
        else 0,
        folded_us,
        score_marks(summary, run.evaluated) if run.evaluated else (),
        run.review_marks,
        0 if summary.complete else run.last_arrival_us,
        *_step_columns(run.steps),
        *_copied(summary),
    )
    yield (run.workspace, timestamp(to_micros(summary.created_at)), int(run.deleted), *values)
    for stale in run.stale_created_us:
        yield (run.workspace, timestamp(stale), 1, *values)


def from_row(row: dict[str, Any]) -> RunSummary:
    fields: dict[str, Any] = {name: row[name] for name in _PLAIN} | {"id": str(row["id"])}
    fields |= {name: row[name] or None for name in _OPTIONAL_TEXT}
    if row["skills"]:
        fields |= zip(_SKILL_FIELDS, _decode_skills(row["skills"]), strict=True)
    if row["scores.name"]:
        fields["scores"] = scores_in_brief(zip(*(row[name] for name in _SCORE_COLUMNS), strict=True))
    return RunSummary(
        **fields,
        metadata=dict(pair.split("=", 1) for pair in row["metadata"]),
        user_input_preview=row["user_input"][:PREVIEW_CHARS] or None,
        final_output_preview=row["final_output"][:PREVIEW_CHARS] or None,
        started_at=from_micros(row["started_us"]),
        ended_at=from_micros(row["ended_us"]),
        created_at=from_micros(row["created_us"]),
        prompt=_decode_prompt(row["prompt"]) if row["prompt"] else None,
        experiment=in_arm(row["experiment_id"], row["experiment_arm"] or None)
        if row["experiment_id"]
        else None,
    )


def as_uuid(run_id: bytes) -> str:
    return str(UUID(bytes=run_id))


def child_outcome(status: str | None, name: str | None) -> str:
    return f"{status or ''}:{name or ''}"


def skill_step(step: str, name: str) -> str:
    return f"{step}:{name}"


def _step_columns(steps: StepRows) -> list[Any]:
    columns: list[Any] = []
    for rows, empty in zip(steps, _NO_STEPS, strict=True):
        columns += zip(*rows, strict=True) if rows else empty
    return columns


def _skill_columns(summary: RunSummary) -> tuple[str, list[str]]:
    skills = offered, delivered, loaded, _, active = _skills(summary)
    if skills.count(None) == len(skills):
        return "", []
    steps = {
        "offered": offered,
        "delivered": delivered,
        "loaded": loaded,
        "active": [each.name for each in active or ()],
    }
    return msgspec.json.encode(skills).decode(), [
        skill_step(step, name) for step in steps for name in steps[step] or ()
    ]


def _search_text(summary: RunSummary) -> str:
    """Empty when ClickHouse's own lower() gives the same, which saves storing most text twice."""
    # No folded text holds the separator, so a match cannot run from one field into the next.
    fields = (summary.agent_name, summary.user_input or "", summary.final_output or "")
    plain = "\0".join(fields)
    if plain.isascii() and plain.count("\0") == 2:
        return ""
    folded = "\0".join(map(search_form, fields))
    return "" if folded.encode() == plain.encode().lower() else folded


def timestamp(micros: int) -> str:
    """As ClickHouse reads a DateTime64(6)."""
    return f"{micros // 10**6}.{micros % 10**6:06d}"
