"""The skills that a sender lists outright."""

from typing import Any

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import SkillRef
from spanfold.mapping.scalars import as_count, as_dict, as_label, first_of

_MAX_SKILLS = 1000


def skill_refs(value: Any) -> tuple[SkillRef, ...] | None:
    """From names or objects, in an array, in JSON, or in a text with commas. None if not reported."""
    value = decode_json(value)
    if isinstance(value, str):
        # A resource attribute from OTEL_RESOURCE_ATTRIBUTES can only be text.
        value = value.split(",")
    if not isinstance(value, list):
        return None
    refs = []
    for item in value[:_MAX_SKILLS]:
        fields = as_dict(item) or {"name": item}
        if name := (as_label(first_of(fields, "name", "skill_name")) or "").strip():
            content_hash = as_label(first_of(fields, "hash", "skill_hash", "body_sha256"))
            version_id = as_label(first_of(fields, "version_id", "skill_version_id"))
            refs.append(SkillRef(name, content_hash, version_id, as_count(fields.get("version_number"))))
    return tuple(refs)


def skill_names(value: Any) -> tuple[str, ...] | None:
    refs = skill_refs(value)
    return None if refs is None else tuple(ref.name for ref in refs)
