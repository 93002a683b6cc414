"""Reads one record by the conventions, its dialects, its workspace's mappings, and then inference."""

from functools import lru_cache
from typing import Any, NamedTuple

from spanfold.mapping import emitters
from spanfold.mapping.attribute_names import EVENT_PREFIX, MAIN_AGENT_NAME, REMARK_EVENTS
from spanfold.mapping.billing import read_billing
from spanfold.mapping.content.histories import ParsedHistories
from spanfold.mapping.content.messages import failure_in
from spanfold.mapping.content.reprs import is_opaque
from spanfold.mapping.control_flow import is_control_flow
from spanfold.mapping.dimensions import add_dimensions
from spanfold.mapping.facts import Kind
from spanfold.mapping.inference.calls import read_cache_counts
from spanfold.mapping.inference.clues import is_ordinary
from spanfold.mapping.inference.infer import infer
from spanfold.mapping.payloads import read_payloads
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.roots import is_marked_as_root
from spanfold.mapping.rules.fields import have_the_last_word
from spanfold.mapping.rules.mappings import Mappings
from spanfold.mapping.rules.rule import apply_rules
from spanfold.mapping.source import Source

_CALLS = (Kind.CHAT, Kind.EMBEDDING)
_STEPS = (Kind.AGENT, *_CALLS, Kind.TOOL)
_MARKERS = frozenset(marker for dialect in emitters.DIALECTS.values() for marker in dialect.markers)
_NAMES = tuple(start for dialect in emitters.DIALECTS.values() for start in dialect.names)
_LEAVE_ROOM = frozenset({*emitters.GENERAL, *emitters.DECLARED, "langfuse", "openinference", "openllmetry"})
_ON_THE_RESOURCE = frozenset({"session.id", MAIN_AGENT_NAME})


class _Chosen(NamedTuple):
    dialects: tuple[Dialect, ...]
    is_general: bool
    """Only the conventions apply."""
    leaves_room: bool
    """No dialect knows the span's framework, so an application may have put its own names on it."""


def read_record(source: Source, mappings: Mappings, histories: ParsedHistories | None = None) -> Reading:
    reading = Reading(histories=histories)
    reading.is_marked_as_root = not (source.is_root or source.is_log) and is_marked_as_root(source)
    dialects, is_general, may_infer = _dialects_of(source)
    if is_general and _is_ordinary(source):
        dialects, may_infer = (), False
    for dialect in dialects:
        dialect.read(source, reading)
        reading.omits_an_empty_cache |= dialect.omits_an_empty_cache
    rules = mappings.rules_for(source)
    is_mappable = rules and not reading.posted and source.name not in REMARK_EVENTS
    stated = apply_rules(rules, source, reading) if is_mappable else None
    if stated and "kind" in stated:
        if stated["kind"] != "plumbing" and not source.is_log:
            infer(source, reading, may_guess_the_kind=False)
    elif may_infer and not _is_read(source, reading):
        infer(source, reading)
    if reading.kind in _CALLS:
        read_payloads(reading)
        if reading.counts and "cache_read" not in reading.counts and "ache" in "".join(source.attributes):
            read_cache_counts(source, reading)
    if reading.kind in _CALLS or reading.counts:
        read_billing(source, reading)
    if reading.kind is not Kind.TOOL and is_opaque(reading.output):
        reading.output = None
    _read_failure(source, reading)
    if stated:
        have_the_last_word(stated, reading)
    add_dimensions(source, reading)
    return reading


def _is_read(source: Source, reading: Reading) -> bool:
    if reading.span_type or source.is_log:
        return True
    if reading.kind is Kind.WORKFLOW and source.mentions(b"agent.name"):
        return False
    return bool(reading.input and reading.kind and (reading.counts or reading.kind not in _CALLS))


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


def has_a_dialect(source: Source) -> bool:
    """Whether some dialect knows the record's framework, and not only a convention that it follows."""
    return not _dialects_of(source).leaves_room


def is_wanted(log: Source) -> bool:
    """Ordinary log lines are not kept."""
    if log.name.startswith(EVENT_PREFIX) or log.name in REMARK_EVENTS:
        return True
    return any(dialect.keeps and dialect.keeps(log) for dialect in _dialects_of(log).dialects)


def read_parameters(source: Source) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for dialect in _dialects_of(source).dialects:
        if dialect.parameters:
            parameters |= dialect.parameters(source)
    return parameters


def _is_ordinary(source: Source) -> bool:
    if source.mentions(b"gen_ai") or source.is_log or not source.payload:
        return False
    return _ON_THE_RESOURCE.isdisjoint(source.origin.resource) and is_ordinary(source)


def _dialects_of(source: Source) -> _Chosen:
    origin = source.origin
    markers = _MARKERS.intersection(source.attributes)
    if not _MARKERS.isdisjoint(origin.resource):
        markers |= {marker for marker in _MARKERS if marker in origin.resource}
    return _select(origin.scope[:200], source.name[:200] if source.name.startswith(_NAMES) else "", markers)


@lru_cache(maxsize=1024)
def _select(scope: str, name: str, markers: frozenset[str]) -> _Chosen:
    chosen = [
        each
        for each, dialect in emitters.DIALECTS.items()
        if each in emitters.GENERAL
        or scope.startswith(dialect.scopes)
        or name.startswith(dialect.names)
        or not markers.isdisjoint(dialect.markers)
    ]
    chosen = chosen[-1:] if chosen[-1] in emitters.SOLE else chosen
    dialects = tuple(emitters.DIALECTS[each] for each in chosen)
    return _Chosen(dialects, chosen[-1] in emitters.GENERAL, _LEAVE_ROOM.issuperset(chosen))
