"""Evaluators, as the API takes and gives them."""

import json
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args
from uuid import UUID

import jsonschema_rs
import re2
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from spanfold.evaluation.evaluators.templates import TEMPLATES
from spanfold.mapping.content.json_values import decode_json
from spanfold.model.evaluation import Fraction
from spanfold.model.filters import RunFilters, SavedFilters
from spanfold.model.insights import ProblemKind
from spanfold.model.provider import Provider
from spanfold.model.schema import Body, Name

EvalType = Literal["deterministic", "llm_judge", "sdk"]
RuleName = Literal[
    "finished",
    "has_answer",
    "valid_json",
    "pattern",
    "no_failed_tool",
    "no_tool_loop",
    "max_cost",
    "max_duration",
    ProblemKind,
    "topics",
]
Dollars = Annotated[float, Field(ge=0, le=10**6)]
Labels = Annotated[list[Annotated[str, Field(min_length=1, max_length=100)]], Field(max_length=200)]
_DEFAULT_LIMITS = {"tool_loop": 3, "no_tool_loop": 3, "max_cost": 1, "max_duration": 60_000}


@lru_cache(maxsize=256)
def compiled_pattern(pattern: str) -> Any:
    """RE2 takes time in proportion to the text, whatever the pattern."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except (re2.error, UnicodeError) as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise ValueError(
            f"not an RE2 pattern, which has no look-around or back-references: {reason}"
        ) from None


@lru_cache(maxsize=256)
def compiled_schema(text: str) -> Any:
    def fetch_nothing(address: str) -> Any:
        raise ValueError("a schema may not refer to another document")

    try:
        # These patterns cannot run away either.
        return jsonschema_rs.validator_for(
            json.loads(text), retriever=fetch_nothing, pattern_options=jsonschema_rs.RegexOptions()
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"not a usable JSON Schema: {str(error).splitlines()[0][:200]}") from None


def _a_pattern(pattern: str) -> str:
    compiled_pattern(pattern)
    return pattern


def _a_schema(schema: dict[str, Any]) -> dict[str, Any]:
    compiled_schema(json.dumps(schema))
    return schema


class Check(Body):
    """All that decides an evaluator's score."""

    name: Annotated[str, Field(min_length=1, max_length=100)]
    """Its scores have this name."""
    eval_type: EvalType
    """`sdk` is a function in the agent's own code, which Spanfold only lists."""
    rule: RuleName | None = None
    limit: Annotated[float, Field(ge=0, le=1e12)] | None = None
    """Dollars for `max_cost`, milliseconds for `max_duration`, and equal calls for the two loop rules."""
    pattern: Annotated[str, Field(min_length=1, max_length=2000), AfterValidator(_a_pattern)] | None = None
    must_match: bool = True
    """False fails the answers that the pattern matches."""
    json_schema: Annotated[dict[str, Any], BeforeValidator(decode_json), AfterValidator(_a_schema)] | None = (
        None
    )
    prompt_template: Annotated[str, Field(min_length=1, max_length=20_000)] | None = None
    """A judge's rubric. It may name `{input}`, `{output}`, `{context}`, `{steps}` and `{expected}`."""
    threshold: Fraction = 0.5
    labels: Labels = Field(default=[])
    """With these, a judge chooses one of them in place of a number. For `topics`, the topics' names."""
    failing_labels: Labels = Field(default=[])
    """Those of `labels` that fail a run, so that the others pass it. With none, a label only describes it."""

    @property
    def needs_a_row(self) -> bool:
        return "{expected}" in (self.prompt_template or "")

    @property
    def needs_a_story(self) -> bool:
        return self.rule in get_args(ProblemKind) or "{steps}" in (self.prompt_template or "")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.eval_type == "llm_judge" and not self.prompt_template:
            raise ValueError("a judge needs a rubric, as prompt_template")
        if self.eval_type == "deterministic" and not self.rule:
            raise ValueError(f"give a template_id, or one of the rules {', '.join(get_args(RuleName))}")
        if self.rule == "pattern" and not self.pattern:
            raise ValueError("this rule needs a pattern")
        if len({label.casefold() for label in self.labels}) < len(self.labels):
            raise ValueError("two of the labels are the same")
        if not {*self.failing_labels} <= {*self.labels}:
            raise ValueError("each of failing_labels must be one of labels")
        self.limit = _DEFAULT_LIMITS.get(self.rule or "") if self.limit is None else self.limit
        return self


class NewEvaluator(Check):
    template_id: Name | None = None
    """Gives the fields that are left out."""
    display_name: Name | None = None
    description: Annotated[str, Field(max_length=2000)] | None = None
    category: Name = "custom"
    agent_name: Name | None = None
    filters: SavedFilters = Field(default={})
    """The list's filters."""
    sample_rate: Fraction = 1
    enabled: bool = True
    daily_budget_usd: Dollars | None = None
    """For a judge, a limit of its own within the workspace's."""

    @model_validator(mode="before")
    @classmethod
    def _from_its_template(cls, given: Any) -> Any:
        if cls is not NewEvaluator or not isinstance(given, dict) or not (name := given.get("template_id")):
            return given
        if not isinstance(name, str) or name not in TEMPLATES:
            raise ValueError(f"there is no such template: choose from {', '.join(TEMPLATES)}")
        # The SDK's command sends its default category whatever the template.
        return TEMPLATES[name] | given | {"category": TEMPLATES[name]["category"]}

    @property
    def chosen(self) -> RunFilters:
        return RunFilters.given(**self.filters | ({"agent_name": self.agent_name} if self.agent_name else {}))


class Evaluator(NewEvaluator):
    id: str
    revision: int
    """Rises when a change could give another score."""
    created_at: datetime
    since: datetime
    """It scores the runs that arrive from then on."""


class Backfill(Body):
    """The scoring of runs that were there already."""

    filters: dict[str, Any]
    requested_at: datetime
    total: int
    done: int = 0
    finished: bool = False


class StoredBackfill(Backfill):
    last: tuple[int, UUID] = (0, UUID(int=0))
    """The arrival and the id of the run up to which all is done."""


class Agreement(Body):
    """Among the runs that people have annotated as good or bad."""

    compared: int
    rate: float | None
    passed_but_bad: int
    failed_but_good: int


class EvaluatorReport(Evaluator):
    """The counts are of the runs of the last 30 days."""

    passed: int
    failed: int
    labelled: int
    """These have a label that neither passes nor fails."""
    undecided: int
    agreement: Agreement
    spent_today_usd: float
    backfill: Backfill | None
    problem: str | None
    """Why it is not scoring now, though it should."""


class JudgeSettings(Body):
    provider: Provider
    model: Annotated[str, Field(min_length=1, max_length=200)]
    daily_budget_usd: Dollars = 1
    """For all the workspace's judges together. A day begins at midnight UTC."""
    input_price: Dollars | None = None
    """Dollars for a million tokens. Give both prices for a model that the price tables lack."""
    output_price: Dollars | None = None
    max_tokens: int = Field(1024, ge=64, le=32_000)


class NewJudge(JudgeSettings):
    api_key: SecretStr | None = None
    """It is stored encrypted and never shown. Leave it out to keep the one that this provider has."""


@dataclass
class JudgeReport:
    judge: JudgeSettings | None
    spent_today_usd: float
    spent_by_day: dict[str, float]


class Result(NamedTuple):
    """With no `passed`, it is undecided."""

    passed: bool | None
    reason: str
    score: float | None = None
    label: str | None = None
