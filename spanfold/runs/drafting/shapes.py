"""Sorts a service's spans into those that one line of code made, and lists the values that each sort has."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import Any, NamedTuple

from more_itertools import map_reduce

from spanfold.fold.run import FoldedRun
from spanfold.fold.tree import Node
from spanfold.mapping.inference.inside import decoded
from spanfold.mapping.inference.meanings import plainly
from spanfold.mapping.reading import Reading
from spanfold.mapping.source import Source
from spanfold.runs.drafting.sample import Read

_MAX_DEPTH, _MAX_PLACES = 3, 400


class Place(NamedTuple):
    """Where a value stands in a span."""

    attribute: str
    path: tuple[str, ...] = ()
    event: str | None = None

    @property
    def name(self) -> str:
        return ".".join(filter(None, (self.event, self.attribute, *self.path)))

    @property
    def words(self) -> list[str]:
        return re.findall(r"[a-z]+", plainly(self.name[-100:]))

    def as_written(self) -> str | dict[str, str]:
        parts = {"event": self.event, "attribute": self.attribute, "path": ".".join(self.path)}
        return (
            {key: text for key, text in parts.items() if text} if self.path or self.event else self.attribute
        )


class Span(NamedTuple):
    run: FoldedRun
    node: Node
    source: Source
    reading: Reading
    values: dict[Place, Any]


@dataclass(eq=False)
class Shape:
    scope: str
    pattern: str
    """It matches the spans' names, and has `{}` where those differ."""
    spans: list[Span]
    values: dict[Place, list[Any]] = field(default_factory=lambda: defaultdict(list))

    def find(self, fits: Callable[[Place, Any], object]) -> Place | None:
        """Gives the first place all of whose values fit."""
        return next(
            (place for place, seen in self.values.items() if all(fits(place, each) for each in seen)), None
        )


def shapes_of(service: str, read: Read) -> list[Shape]:
    spans = [
        Span(run, node, *record, dict(_values_of(record[0])))
        for run in read.runs
        for node in run.tree.nodes
        if node.facts.service == service and (record := read.records.get(node.facts.record_id))
        if not (record[0].is_log or record[1].posted)
    ]
    shapes = []
    for (scope, *_), alike in map_reduce(spans, _likeness).items():
        shapes.append(shape := Shape(scope, _pattern_of({span.source.name for span in alike}), alike))
        for place, value in (pair for span in alike for pair in span.values.items()):
            shape.values[place].append(value)
    return shapes


def _likeness(span: Span) -> tuple[Any, ...]:
    """A name often ends in what varies, after a space or a colon. Ids and numbers vary anywhere."""
    name = re.sub(r"[0-9a-f-]{8,}|\d+", "0", span.source.name[:200])
    start = re.split(r"(?<=\w)[ :]", name, maxsplit=1)
    return (
        span.source.origin.scope,
        start[0],
        len(start),
        span.node.facts.kind,
        bool(span.node.children) and len(start) > 1,
    )


def _pattern_of(names: set[str]) -> str:
    if len(names) == 1:
        return next(iter(names))[:200].replace("{}", "*") + "*" * (max(map(len, names)) > 200)
    start = re.sub(r"[^\W_]*$", "", commonprefix(list(names))[:100])  # noqa: RUF071
    return start.replace("{}", "*") + "{}"


def _values_of(source: Source) -> Iterator[tuple[Place, Any]]:
    holders = [(None, source.attributes)]
    events = [(event.name, event.attributes) for event in source.events[-50:] if event.name != "exception"]
    for event, attributes in [*holders, *events]:
        level = [(Place(name, (), event), value) for name, value in attributes.items() if len(name) < 200]
        for _ in range(_MAX_DEPTH):
            yield from level[:_MAX_PLACES]
            objects = ((place, decoded(value)) for place, value in level[:_MAX_PLACES])
            level = [
                (place._replace(path=(*place.path, key)), inner)
                for place, value in objects
                if isinstance(value, dict)
                for key, inner in value.items()
                if re.fullmatch(r"[\w.-]{1,60}", key)
            ]
