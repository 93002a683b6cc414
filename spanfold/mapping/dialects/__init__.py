"""One module for each family of emitters. A module that defines `DIALECT` is found by itself."""

from functools import lru_cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from spanfold.mapping.attribute_meanings import by_meaning
from spanfold.mapping.attribute_names import EVENT_PREFIX, REMARK_EVENTS
from spanfold.mapping.billing import read_billing
from spanfold.mapping.content.histories import ParsedHistories
from spanfold.mapping.content.messages import failure_in
from spanfold.mapping.content.reprs import is_opaque
from spanfold.mapping.control_flow import is_control_flow
from spanfold.mapping.dimensions import add_dimensions
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads import read_payloads
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.roots import is_marked_as_root
from spanfold.mapping.source import Source
from spanfold.mapping.unknown import read_cache_counts, read_unknown

_DIALECTS: list[Dialect] = sorted(
    (import_module(f"{__name__}.{module.name}").DIALECT for module in iter_modules(__path__)),
    key=lambda dialect: dialect.layer,
)
_GENERAL = (Layer.CONVENTIONS, Layer.DECLARED)
_STEPS = (Kind.AGENT, Kind.CHAT, Kind.EMBEDDING, Kind.TOOL)
_MARKERS = frozenset(marker for dialect in _DIALECTS for marker in dialect.markers)
_NAMES = tuple(start for dialect in _DIALECTS for start in dialect.names)


def read_record(source: Source, histories: ParsedHistories | None = None) -> Reading:
    reading = Reading(histories=histories)
    reading.is_marked_as_root = not (source.is_root or source.is_log) and is_marked_as_root(source)
    dialects = _dialects_of(source)
    is_unknown = dialects[-1].layer is Layer.CONVENTIONS or all(each.layer in _GENERAL for each in dialects)
    if dialects[-1].layer is Layer.CONVENTIONS and _is_ordinary(source):
        dialects, is_unknown = (), False
    for dialect in dialects:
        dialect.read(source, reading)
    is_read = reading.span_type or source.is_log or (reading.input and reading.kind is not Kind.OTHER)
    if is_unknown and not is_read:
        read_unknown(source, reading)
    if reading.kind is Kind.CHAT or reading.kind is Kind.EMBEDDING:
        read_payloads(reading)
        if reading.counts and "cache_read" not in reading.counts and "ache" in "".join(source.attributes):
            read_cache_counts(source, reading)
    if reading.kind is Kind.CHAT or reading.kind is Kind.EMBEDDING or reading.counts:
        read_billing(source, reading)
    if reading.kind is not Kind.TOOL and is_opaque(reading.output):
        reading.output = None
    _read_failure(source, reading)
    add_dimensions(source, reading)
    return reading


def _read_failure(source: Source, reading: Reading) -> None:
    """Some emitters set no status. They only record the exception, or pass on a result that tells of it."""
    if source.ended_on_an_exception and reading.kind in _STEPS:
        if "error.type" in source.attributes:
            # Even if the status says OK.
            reading.failed, reading.error = True, reading.error or ""
        reading.failed |= not (reading.output or reading.counts)
    if reading.kind is Kind.TOOL and not reading.failed and (told := failure_in(reading.output)) is not None:
        reading.failed, reading.error = True, told
    if source.failure is not None or reading.failed:
        reading.is_control_flow |= is_control_flow(source, reading)


def is_wanted(log: Source) -> bool:
    """Ordinary log lines are not kept."""
    if log.name.startswith(EVENT_PREFIX) or log.name in REMARK_EVENTS:
        return True
    return any(dialect.keeps and dialect.keeps(log) for dialect in _dialects_of(log))


def read_parameters(source: Source) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for dialect in _dialects_of(source):
        if dialect.parameters:
            parameters |= dialect.parameters(source)
    return parameters


def _is_ordinary(source: Source) -> bool:
    """Most spans of an application have nothing that any dialect reads, and must be stored at full speed."""
    if source.mentions(b"gen_ai") or source.mentions(b"oken") or source.is_log or not source.payload:
        return False
    return "session.id" not in source.origin.resource and not by_meaning(source.attributes)


def _dialects_of(source: Source) -> tuple[Dialect, ...]:
    origin = source.origin
    markers = _MARKERS.intersection(source.attributes)
    if not _MARKERS.isdisjoint(origin.resource):
        markers |= {marker for marker in _MARKERS if marker in origin.resource}
    return _select(origin.scope[:200], source.name[:200] if source.name.startswith(_NAMES) else "", markers)


@lru_cache(maxsize=1024)
def _select(scope: str, name: str, markers: frozenset[str]) -> tuple[Dialect, ...]:
    chosen = tuple(
        dialect
        for dialect in _DIALECTS
        if dialect.layer is Layer.CONVENTIONS
        or scope.startswith(dialect.scopes)
        or name.startswith(dialect.names)
        or not markers.isdisjoint(dialect.markers)
    )
    return chosen[-1:] if chosen[-1].layer is Layer.SOLE else chosen
