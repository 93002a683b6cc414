"""`decimal.*` attributes: what the sender declares outright, on a span or on the resource."""

from typing import Any, get_args
from uuid import UUID

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind, Labels, SkillFacts
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_cost, as_count, as_label
from spanfold.mapping.skills.declared import skill_names, skill_refs
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Traits
from spanfold.model.experiment import Arm, fitted_id
from spanfold.model.schema import one_spelling
from spanfold.model.trace import PromptRecord, SourceType, SpanType
from spanfold.otlp.values import Attributes

_PROMPT_KEYS = (
    "decimal.agent",
    "decimal.prompt.source",
    "decimal.prompt.version",
    "decimal.prompt.content_hash",
    "decimal.prompt.variables",
    "decimal.skills.unavailable",
)
_SKILL_KEYS = (
    "decimal.skills.offered",
    "decimal.skills.delivered",
    "decimal.skills.loaded",
    "decimal.active_skills",
    "active_skills",
)
DECLARED = (
    *_PROMPT_KEYS,
    "decimal.prompt.agent",
    "decimal.agent_name",
    "decimal.session_id",
    "decimal.span_type",
    "decimal.cost_usd",
    "decimal.source_type",
    "decimal.manifest_id",
    "decimal.parent_trace_id",
    "agentversion.manifest_id",
    "decimal.routing_id",
    "decimal.experiment.id",
    "decimal.experiment.arm",
    *_SKILL_KEYS,
)
_KINDS = {"agent": Kind.AGENT, "llm": Kind.CHAT, "tool": Kind.TOOL}
_SPAN_TYPES = get_args(SpanType)
_SOURCE_TYPES = get_args(SourceType)
_ARMS: dict[str, Arm] = {arm: arm for arm in get_args(Arm)}
_MAX_VARIABLES = 1000


def read(source: Source, reading: Reading) -> None:
    attributes, resource = source.attributes, source.origin.resource
    declared = {key: attributes.get(key, resource.get(key)) for key in DECLARED}
    reading.session_id = declared["decimal.session_id"] or reading.session_id
    if (span_type := attributes.get("decimal.span_type")) in _SPAN_TYPES:
        _set_span_type(reading, span_type)
    if (cost := as_cost(attributes.get("decimal.cost_usd"))) is not None:
        reading.stated_cost = cost
    reading.label(read_labels(declared))
    offered, delivered, loaded, active, plain_active = skills = [declared[key] for key in _SKILL_KEYS]
    if any(value is not None for value in skills):
        active = skill_refs(plain_active if active is None else active)
        reading.skills = SkillFacts(skill_names(offered), skill_names(delivered), skill_names(loaded), active)


def read_labels(attributes: Attributes) -> Labels:
    declared = {key: attributes.get(key) for key in DECLARED}
    source_type = declared["decimal.source_type"]
    arm = (as_label(declared["decimal.experiment.arm"]) or "").lower()
    return Labels(
        agent_name=as_label(declared["decimal.agent_name"]),
        source_type=source_type if source_type in _SOURCE_TYPES else None,
        manifest_id=one_spelling(
            as_label(declared["decimal.manifest_id"] or declared["agentversion.manifest_id"])
        ),
        parent_trace_id=_trace_id(declared["decimal.parent_trace_id"]),
        prompt=_prompt(declared),
        prompt_framework_agent=as_label(declared["decimal.prompt.agent"]),
        routing_id=as_label(declared["decimal.routing_id"]),
        experiment_id=fitted_id(as_label(declared["decimal.experiment.id"]) or "") or None,
        experiment_arm=_ARMS.get(arm),
    )


def _set_span_type(reading: Reading, span_type: Any) -> None:
    reading.span_type = span_type
    # A model call that is labelled as a judge or a router is still a model call.
    if reading.kind not in (Kind.CHAT, Kind.EMBEDDING):
        reading.kind = _KINDS.get(span_type, Kind.OTHER)


def _prompt(declared: Attributes) -> PromptRecord | None:
    agent, source, version, content_hash, variables, unavailable = (declared[key] for key in _PROMPT_KEYS)
    if all(declared[key] is None for key in _PROMPT_KEYS):
        return None
    variables = decode_json(variables)
    return PromptRecord(
        agent=as_label(agent),
        source=as_label(source),
        version=as_count(version),
        content_hash=as_label(content_hash),
        variables=[name for name in map(as_label, variables[:_MAX_VARIABLES]) if name]
        if isinstance(variables, list)
        else None,
        skills_unavailable=as_label(unavailable),
    )


def _trace_id(value: Any) -> str | None:
    try:
        return str(UUID(value)) if isinstance(value, str) else None
    except ValueError:
        return as_label(value)


_TRAITS = Traits(namespaces=("decimal", "agentversion"))
DIALECT = Dialect(read, markers=DECLARED, traits=_TRAITS)
