"""The values of a run's user, environment, release, tags and metadata, whatever attribute they came from."""

from collections.abc import Iterator, Mapping
from typing import Any

from spanfold.mapping.content.json_values import decode_json, unquoted
from spanfold.mapping.facts import MAX_ITEMS, Labels
from spanfold.mapping.scalars import as_dict, as_list, as_session

MAX_KEY_CHARS, MAX_VALUE_CHARS = 100, 200
DIMENSIONS = ("user_id", "environment", "release", "tags")


def read_posted(fields: Mapping[str, Any]) -> Labels:
    """A posted run states its metadata outright, so none of that is taken for bookkeeping."""
    given = as_dict(fields.get("session_metadata")) | as_dict(fields.get("metadata"))
    stated = {name: fields.get(name) or given.get(name) for name in DIMENSIONS}
    pairs = {
        key: text
        for key, value in flattened(given)
        if is_a_key(key) and (text := as_short_text(value, False))
    }
    return Labels(
        user_id=as_session(stated["user_id"]),
        environment=as_session(stated["environment"]),
        release=as_session(as_short_text(stated["release"], False)),
        tags=tuple(as_tags(stated["tags"])[:MAX_ITEMS]) or None,
        metadata=dict(list(pairs.items())[:MAX_ITEMS]) or None,
    )


def as_attributes(labels: Labels) -> dict[str, Any]:
    """The user, environment, release and tags under names that are read back."""
    return {
        "user.id": labels.user_id,
        "deployment.environment.name": labels.environment,
        "service.version": labels.release,
        "tags": list(labels.tags) if labels.tags else None,
    }


def as_tags(value: Any) -> list[str]:
    """From a list, a list as JSON, or text with commas."""
    if isinstance(value, str) and isinstance(value := decode_json(value), str):
        value = value.split(",")
    return [tag for each in as_list(value) if (tag := (as_short_text(each) or "").strip())]


def flattened(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """One level of nesting becomes a dot in the key."""
    for key, value in fields.items():
        yield from (
            ((f"{key}.{inner}", each) for inner, each in value.items())
            if isinstance(value, dict)
            else [(key, value)]
        )


def is_a_key(key: str) -> bool:
    return 0 < len(key) <= MAX_KEY_CHARS and "=" not in key


def as_short_text(value: Any, may_be_json: bool = True) -> str | None:
    if isinstance(value, bool | int | float):
        return str(value).lower()[:MAX_VALUE_CHARS]
    if not isinstance(value, str) or len(value) > MAX_VALUE_CHARS:
        return None
    if may_be_json and isinstance(decode_json(value), dict | list):
        return None
    return without_quotes(value) if may_be_json else value


def without_quotes(value: Any) -> Any:
    return unquoted(value) if isinstance(value, str) and value.startswith('"') else value
