"""Where a rule takes a value from."""

from typing import Any, NamedTuple

from spanfold.mapping.inference.inside import decoded
from spanfold.mapping.reading import Reading
from spanfold.mapping.rules.fields import as_read
from spanfold.mapping.rules.patterns import Pattern, as_text
from spanfold.mapping.scalars import dig
from spanfold.mapping.source import Source
from spanfold.otlp.values import Attributes


class Value(NamedTuple):
    value: Any = None
    """A constant."""
    attribute: str | None = None
    event: Pattern | None = None
    span_name: Pattern | None = None
    field: str | None = None
    """One of the span's fields, as it has been read so far."""
    path: tuple[str, ...] = ()
    pattern: Pattern | None = None

    def of(self, source: Source, reading: Reading) -> Any:
        found = _at(self.path, self._whole(source, reading))
        if self.pattern:
            return None if (text := as_text(found)) is None else self.pattern.take(text)
        return found

    def _whole(self, source: Source, reading: Reading) -> Any:
        if self.event:
            # A stream's last event has its final figures.
            events = (each.attributes for each in reversed(source.events) if self.event.matches(each.name))
            found = (_under(self.attribute, each) if self.attribute else each for each in events)
            return next((each for each in found if each is not None), None)
        if self.attribute:
            own = _under(self.attribute, source.attributes)
            return source.origin.resource.get(self.attribute) if own is None else own
        if self.span_name:
            return self.span_name.take(source.name)
        return as_read(self.field, reading) if self.field else self.value


def _under(name: str, attributes: Attributes) -> Any:
    """A name that ends in `*` gives an object of all the attributes that start so."""
    if not name.endswith("*"):
        return attributes.get(name)
    start = name[:-1]
    return {key[len(start) :]: value for key, value in attributes.items() if key.startswith(start)} or None


def _at(path: tuple[str, ...], value: Any) -> Any:
    while path and (value := decoded(value)) is not None:
        if isinstance(value, dict):
            # A key may have dots of its own.
            taken = next((size for size in range(len(path), 1, -1) if ".".join(path[:size]) in value), 1)
            value, path = value.get(".".join(path[:taken])), path[taken:]
        else:
            is_an_index = path[0].removeprefix("-").isdecimal()
            value, path = dig(value, int(path[0])) if is_an_index else None, path[1:]
    return value
