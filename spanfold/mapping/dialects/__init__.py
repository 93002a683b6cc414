"""One module for each family of emitters. A module that defines `DIALECT` is found by itself."""

from functools import lru_cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source

_DIALECTS: list[Dialect] = sorted(
    (import_module(f"{__name__}.{module.name}").DIALECT for module in iter_modules(__path__)),
    key=lambda dialect: dialect.layer,
)
_MARKERS = frozenset(marker for dialect in _DIALECTS for marker in dialect.markers)


def read_record(source: Source) -> Reading:
    reading = Reading()
    for dialect in _dialects_of(source):
        dialect.read(source, reading)
    return reading


def read_parameters(source: Source) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for dialect in _dialects_of(source):
        if dialect.parameters:
            parameters |= dialect.parameters(source)
    return parameters


def _dialects_of(source: Source) -> tuple[Dialect, ...]:
    origin = source.origin
    markers = _MARKERS.intersection(source.attributes)
    if not origin.resource.keys().isdisjoint(_MARKERS):
        markers |= {marker for marker in _MARKERS if marker in origin.resource}
    return _select(origin.scope[:200], markers)


@lru_cache(maxsize=1024)
def _select(scope: str, markers: frozenset[str]) -> tuple[Dialect, ...]:
    chosen = tuple(
        dialect
        for dialect in _DIALECTS
        if dialect.layer is Layer.CONVENTIONS
        or scope.startswith(dialect.scopes)
        or not markers.isdisjoint(dialect.markers)
    )
    return chosen[-1:] if chosen[-1].layer is Layer.SOLE else chosen
