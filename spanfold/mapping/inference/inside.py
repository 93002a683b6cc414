"""Names what is inside a span's JSON attributes, reprs and events, so that the rules on names reach it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from spanfold.mapping.attribute_names import MESSAGE_EVENT_ROLES
from spanfold.mapping.content.json_values import unquoted
from spanfold.mapping.content.reprs import decode_repr
from spanfold.mapping.inference.meanings import meaning_of
from spanfold.mapping.source import Source
from spanfold.otlp.values import Attributes

# What a step took in or gave out is data, in which a key such as `model` says nothing of the step.
_CONTENT = ("sent", "produced", "question", "answer", "system")
_MAX_DEPTH, _MAX_NAMES, _MAX_EVENTS, _MAX_REPR_CHARS = 3, 300, 50, 20_000


def inside_of(source: Source) -> Attributes:
    """A key is such as `acme.metrics.prompt_tokens`. Of two events with one name, the later stands."""
    found = dict(islice(_within(source.attributes, "", 0), _MAX_NAMES))
    for event in (*source.events[:_MAX_EVENTS], *source.events[_MAX_EVENTS:][-_MAX_EVENTS:]):
        if event.name != "exception" and event.name not in MESSAGE_EVENT_ROLES:
            found |= islice(_within(event.attributes, f"{event.name}.", 1), _MAX_NAMES)
    return found


def decoded(attribute: Any) -> Any:
    """Gives the value that an attribute holds as JSON or as a repr, or else the attribute itself."""
    if type(attribute) is not str:
        return attribute
    value = unquoted(attribute)
    if type(value) is str and len(value) < _MAX_REPR_CHARS:
        value = decode_repr(value)
    is_typed = isinstance(value, dict) and value.keys() == {"type", "value"}
    return value["value"] if is_typed else value


def _within(fields: Attributes, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        name = prefix + key
        if depth:
            yield name, value
        may_be_an_object = type(value) is dict or (type(value) is str and value[-1:] in ("}", ")"))
        is_wanted = may_be_an_object and depth < _MAX_DEPTH and meaning_of(name) not in _CONTENT
        if is_wanted and isinstance(inner := decoded(value), dict):
            yield from _within(inner, f"{name}.", depth + 1)
