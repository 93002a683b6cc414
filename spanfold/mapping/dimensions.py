"""Who and what a run was for: its user, environment, release, tags and metadata, in any emitter's words."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.dimension_values import (
    DIMENSIONS,
    MAX_KEY_CHARS,
    as_short_text,
    as_tags,
    flattened,
    is_a_key,
    without_quotes,
)
from spanfold.mapping.emitters import TRAITS
from spanfold.mapping.facts import MAX_ITEMS, Labels
from spanfold.mapping.inference.meanings import meaning_of
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_dict, as_session
from spanfold.mapping.source import Source
from spanfold.otlp.envelope import Origin

_NAMES = tomllib.loads(Path(__file__).with_name("dimension_names.toml").read_text(encoding="utf-8"))
_OWN = _NAMES["bookkeeping"]
_IS_A_FRAMEWORKS_TAG = re.compile("|".join((*_OWN["tags"], *TRAITS.own_tags))).fullmatch
_IS_A_FRAMEWORKS_KEY = re.compile("|".join((*_OWN["metadata"], *TRAITS.own_metadata))).fullmatch
_NAMESPACES = "|".join((*_OWN["namespaces"], *TRAITS.namespaces))
_IS_A_FRAMEWORKS_ATTRIBUTE = re.compile(
    "|".join((f"(?:{_NAMESPACES})[.:].*", *_OWN["attributes"], *TRAITS.own_attributes))
).fullmatch
_METADATA = {"metadata": (*TRAITS.metadata, *_NAMES["metadata"]), "own_attributes": TRAITS.step_metadata}
_MAX_REMEMBERED_NAMES = 8192
# The attribute names seen so far that hold none of this. Most spans have only those, which one look shows.
_irrelevant: set[str] = set()


class _Place(NamedTuple):
    """What an attribute is for."""

    field: str
    key: str = ""
    """Its key in `metadata` or `own_attributes`. Empty for an object of such keys."""
    rank: int = 0


def _places(first_rank: int, *tables: Mapping[str, Any]) -> dict[str, _Place]:
    """Of two attributes for one field, the earlier is believed."""
    names = ((field, name) for table in tables for field in DIMENSIONS for name in table.get(field, ()))
    return {name: _Place(field, rank=rank) for rank, (field, name) in enumerate(names, first_rank)}


_STATED = _places(0, _NAMES["before_emitters"], asdict(TRAITS), _NAMES["after_emitters"])
_IN_METADATA = _places(len(_STATED), _NAMES["in_metadata"])


def add_dimensions(source: Source, reading: Reading) -> None:
    """What the record's dialect has declared stands."""
    if reading.carried_attributes and (carried := read_dimensions(reading.carried_attributes)):
        reading.label(carried)
    found = _of_the_resource(source.origin)
    if not _irrelevant.issuperset(source.attributes) and (own := read_dimensions(source.attributes)):
        # Events, and the spans of some emitters, are full of plainly named bookkeeping.
        if source.is_log or reading.role.splits or source.origin.scope.startswith(TRAITS.own_scopes):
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
            if (text := as_short_text(value)) and len(pairs[place.field]) < MAX_ITEMS:
                pairs[place.field][place.key] = text
        elif text := as_session(without_quotes(value)):
            stated[place.field] = min(stated.get(place.field, (place.rank, text)), (place.rank, text))
    fields: dict[str, Any] = {field: text for field, (_, text) in stated.items()}
    fields |= {field: found for field, found in (*pairs.items(), ("tags", tuple(tags[:MAX_ITEMS]))) if found}
    return Labels(**fields) if fields else None


@lru_cache(maxsize=1)
def _of_the_resource(origin: Origin) -> Labels | None:
    """A request's records come origin by origin."""
    resource = origin.resource
    if any(resource.get(name) == value for name, value in TRAITS.own_version):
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
            for key, value in flattened(as_dict(decode_json(attributes[name]))):
                if len(key) <= MAX_KEY_CHARS and (inner := _place_in_metadata(place.field, key)):
                    yield inner, value


@lru_cache(maxsize=_MAX_REMEMBERED_NAMES)
def _place_of(name: str) -> _Place | None:
    if name in _STATED:
        return _STATED[name]
    for field, holders in _METADATA.items():
        if name in holders and not name.endswith("."):
            return _Place(field)
        if prefix := next((each for each in holders if each.endswith(".") and name.startswith(each)), None):
            return _place_in_metadata(field, name.removeprefix(prefix))
    is_own = is_a_key(name) and not _IS_A_FRAMEWORKS_ATTRIBUTE(name) and not meaning_of(name)
    return _Place("own_attributes", name) if is_own else None


@lru_cache(maxsize=_MAX_REMEMBERED_NAMES)
def _place_in_metadata(field: str, key: str) -> _Place | None:
    if key in _IN_METADATA:
        return _IN_METADATA[key]
    return _Place(field, key) if is_a_key(key) and not _IS_A_FRAMEWORKS_KEY(key) else None
