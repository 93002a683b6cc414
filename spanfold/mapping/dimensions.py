"""Who and what a run was for: its user, environment, release, tags and metadata, in any emitter's words."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from spanfold.mapping.attribute_meanings import by_meaning
from spanfold.mapping.content.json_values import decode_json, unquoted
from spanfold.mapping.facts import MAX_ITEMS, Labels
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_dict, as_list, as_session
from spanfold.mapping.source import Source
from spanfold.otlp.envelope import Origin

MAX_KEY_CHARS, MAX_VALUE_CHARS = 100, 200
DIMENSIONS = ("user_id", "environment", "release", "tags")
_NAMES = tomllib.loads(Path(__file__).with_name("dimension_names.toml").read_text(encoding="utf-8"))
_METADATA, _BOOKKEEPING = _NAMES["metadata"], _NAMES["bookkeeping"]
_IS_A_FRAMEWORKS_TAG, _IS_A_FRAMEWORKS_KEY = (
    re.compile("|".join(_BOOKKEEPING[kind])).fullmatch for kind in ("tags", "in_metadata")
)
_IS_A_FRAMEWORKS_ATTRIBUTE = re.compile(
    "|".join([f"(?:{'|'.join(_BOOKKEEPING['namespaces'])})[.:].*", *_BOOKKEEPING["names"]])
).fullmatch
_NOISY_SCOPES = tuple(_BOOKKEEPING["scopes"])
_MAX_REMEMBERED_NAMES = 8192
# The attribute names seen so far that hold none of this. Most spans have only those, which one look shows.
_irrelevant: set[str] = set()


class _Place(NamedTuple):
    """What an attribute is for."""

    field: str
    key: str = ""
    """Its key in `metadata` or `own_attributes`. Empty for an object of such keys."""
    rank: int = 0


def _places(kind: str, first_rank: int) -> dict[str, _Place]:
    return {
        name: _Place(field, rank=rank)
        for field, names in _NAMES[kind].items()
        for rank, name in enumerate(names, first_rank)
    }


_STATED, _IN_METADATA = _places("stated", 0), _places("in_metadata", 100)


def add_dimensions(source: Source, reading: Reading) -> None:
    """What the record's dialect has declared stands."""
    found = _of_the_resource(source.origin)
    if not _irrelevant.issuperset(source.attributes) and (own := read_dimensions(source.attributes)):
        # Events, and the spans of some emitters, are full of plainly named bookkeeping.
        if source.is_log or reading.role.splits or source.origin.scope.startswith(_NOISY_SCOPES):
            own.own_attributes = own.metadata = None
        for pairs in filter(None, (own.own_attributes, own.metadata)):
            for name in reading.bookkeeping:
                pairs.pop(name, None)
        found = _over(own, found)
    if found:
        reading.labels = _over(reading.labels, found) if reading.labels else found


def read_dimensions(attributes: Mapping[str, Any]) -> Labels | None:
    stated: dict[str, tuple[int, str]] = {}
    tags: list[str] = []
    pairs: dict[str, dict[str, str]] = {"metadata": {}, "own_attributes": {}}
    for place, value in _relevant(attributes):
        if place.field == "tags":
            tags += (tag for tag in as_tags(value) if not _IS_A_FRAMEWORKS_TAG(tag))
        elif place.field in pairs:
            if (text := _as_short_text(value)) and len(pairs[place.field]) < MAX_ITEMS:
                pairs[place.field][place.key] = text
        elif text := as_session(_unquoted(value)):
            stated[place.field] = min(stated.get(place.field, (place.rank, text)), (place.rank, text))
    fields: dict[str, Any] = {field: text for field, (_, text) in stated.items()}
    fields |= {field: found for field, found in (*pairs.items(), ("tags", tuple(tags[:MAX_ITEMS]))) if found}
    return Labels(**fields) if fields else None


def read_posted(fields: Mapping[str, Any]) -> Labels:
    """A posted run states its metadata outright, so none of that is taken for bookkeeping."""
    given = as_dict(fields.get("session_metadata")) | as_dict(fields.get("metadata"))
    stated = {name: fields.get(name) or given.get(name) for name in DIMENSIONS}
    pairs = {
        key: text
        for key, value in _flattened(given)
        if _is_a_key(key) and (text := _as_short_text(value, False))
    }
    return Labels(
        user_id=as_session(stated["user_id"]),
        environment=as_session(stated["environment"]),
        release=as_session(_as_short_text(stated["release"], False)),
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
    return [tag for each in as_list(value) if (tag := (_as_short_text(each) or "").strip())]


@lru_cache(maxsize=1)
def _of_the_resource(origin: Origin) -> Labels | None:
    """A request's records come origin by origin."""
    resource = origin.resource
    if any(resource.get(name) == value for name, value in _BOOKKEEPING["versions"]):
        resource = {name: value for name, value in resource.items() if name != "service.version"}
    if not (found := read_dimensions(resource)):
        return None
    metadata = (found.own_attributes or {}) | (found.metadata or {})
    return replace(found, metadata=metadata or None, own_attributes=None)


def _over(upper: Labels, lower: Labels | None) -> Labels:
    if not lower:
        return upper
    stated = {name: value for name, value in asdict(upper).items() if value is not None}
    if upper.metadata and lower.metadata:
        stated["metadata"] = lower.metadata | upper.metadata
    if upper.tags and lower.tags:
        stated["tags"] = upper.tags + lower.tags
    return replace(lower, **stated)


def _relevant(attributes: Mapping[str, Any]) -> Iterator[tuple[_Place, Any]]:
    for name in filterfalse(_irrelevant.__contains__, attributes):
        if len(name) > 2 * MAX_KEY_CHARS:
            continue
        if not (place := _place_of(name)):
            if len(_irrelevant) < _MAX_REMEMBERED_NAMES:
                _irrelevant.add(name)
        elif place.key or place.field in DIMENSIONS:
            yield place, attributes[name]
        else:
            for key, value in _flattened(as_dict(decode_json(attributes[name]))):
                if len(key) <= MAX_KEY_CHARS and (inner := _place_in_metadata(place.field, key)):
                    yield inner, value


@lru_cache(maxsize=_MAX_REMEMBERED_NAMES)
def _place_of(name: str) -> _Place | None:
    if name in _STATED:
        return _STATED[name]
    for field, kind in (("metadata", ""), ("own_attributes", "step_")):
        if name in _METADATA[f"{kind}objects"]:
            return _Place(field)
        if prefix := next(filter(name.startswith, _METADATA[f"{kind}prefixes"]), None):
            return _place_in_metadata(field, name.removeprefix(prefix))
    is_own = _is_a_key(name) and not _IS_A_FRAMEWORKS_ATTRIBUTE(name) and not by_meaning({name: None})
    return _Place("own_attributes", name) if is_own else None


@lru_cache(maxsize=_MAX_REMEMBERED_NAMES)
def _place_in_metadata(field: str, key: str) -> _Place | None:
    if key in _IN_METADATA:
        return _IN_METADATA[key]
    return _Place(field, key) if _is_a_key(key) and not _IS_A_FRAMEWORKS_KEY(key) else None


def _flattened(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """One level of nesting becomes a dot in the key."""
    for key, value in fields.items():
        yield from (
            ((f"{key}.{inner}", each) for inner, each in value.items())
            if isinstance(value, dict)
            else [(key, value)]
        )


def _is_a_key(key: str) -> bool:
    return 0 < len(key) <= MAX_KEY_CHARS and "=" not in key


def _as_short_text(value: Any, may_be_json: bool = True) -> str | None:
    if isinstance(value, bool | int | float):
        return str(value).lower()[:MAX_VALUE_CHARS]
    if not isinstance(value, str) or len(value) > MAX_VALUE_CHARS:
        return None
    if may_be_json and isinstance(decode_json(value), dict | list):
        return None
    return _unquoted(value) if may_be_json else value


def _unquoted(value: Any) -> Any:
    return unquoted(value) if isinstance(value, str) and value.startswith('"') else value
