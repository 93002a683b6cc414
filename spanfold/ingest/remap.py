"""Masks and maps stored records again, with today's rules, dialects and prices."""

import time
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.fold.run import parent_named
from spanfold.ingest.notes import home_id, pointer
from spanfold.mapping.extract import Knowledge, log_facts, span_facts
from spanfold.mapping.facts import (
    FIRST_SEARCHABLE_REVISION,
    REVISION,
    Facts,
    Rates,
    SkillFacts,
    decode_facts,
    encode_facts,
)
from spanfold.mapping.reading import Reading
from spanfold.mapping.rules.mappings import Mappings
from spanfold.mapping.searchable import searchable
from spanfold.mapping.source import Source, log_source, span_source
from spanfold.model.record import Record, Stamp, StoredRecord
from spanfold.otlp.envelope import Origin, read_origin


class Remapped(NamedTuple):
    copies: list[StoredRecord]
    """A copy of each record that has changed, which outranks it and keeps its arrival."""
    rewritten: list[StoredRecord]
    """The copies that lack some of the earlier bytes."""


def remapped(
    stored: Sequence[StoredRecord], mappings: Mapping[str, Mappings], is_for_mappings: bool, known: Knowledge
) -> Remapped:
    """Takes each workspace's mappings. A change of those may show new text in a record whose facts stay."""
    changed, rewritten, pointers = [], [], {}
    masked_origin, read = cache(known.redactor.origin), cache(read_origin)
    for earlier, stamp, workspace in stored:
        payload = known.redactor.stored(earlier.payload, earlier.is_log)
        record = earlier._replace(origin=masked_origin(earlier.origin), payload=payload)
        old, own = decode_facts(record.facts), known._replace(mappings=mappings[workspace])
        facts, reading, source = mapped_again(record, read(record.origin), old, own)
        renewed = record._replace(facts=encode_facts(facts))
        has_new_text = _told(facts) != _told(old) or (is_for_mappings and own.mappings.rules_for(source))
        if record != earlier or has_new_text or stamp.revision < FIRST_SEARCHABLE_REVISION:
            texts, conversation = searchable(facts, reading, source)
            renewed = renewed._replace(texts=texts, conversation=conversation)
        if renewed != earlier or stamp.revision < FIRST_SEARCHABLE_REVISION:
            changed.append(StoredRecord(renewed, next_revision(stamp), workspace))
        if record != earlier:
            rewritten.append(changed[-1])
        if parent := parent_named(facts):
            pointers[parent, record.trace_id] = StoredRecord(
                pointer(parent, record.trace_id), stamp, workspace
            )
    return Remapped(changed + list(pointers.values()), rewritten)


def next_revision(stamp: Stamp) -> Stamp:
    return stamp._replace(revision=max(stamp.revision + 1, REVISION))


def _told(facts: Facts) -> tuple[object, ...]:
    return facts.kind, facts.question, facts.answer, facts.error


def mapped_again(
    record: Record, origin: Origin, old: Facts, known: Knowledge
) -> tuple[Facts, Reading, Source]:
    if record.is_log:
        log, rank = LogRecord.FromString(record.payload), old.log_position[2] if old.log_position else 0
        facts, reading = log_facts(log, source := log_source(log, origin, record.payload), known, rank)
    else:
        span = Span.FromString(record.payload)
        facts, reading = span_facts(span, source := span_source(span, origin, record.payload), known)
    if reading.home and home_id(reading.home) != record.trace_id:
        # It was stored under its trace before its dialect knew better, and that trace stays one run.
        facts.role = replace(facts.role, splits=None, begins=None)
    # What was matched on arrival stands: the skills may have been edited since.
    if old.skills and (
        old.skills.named or old.skills.pasted or any(load.bodies for load in old.skills.loads)
    ):
        skills = facts.skills = facts.skills or SkillFacts()
        skills.named, skills.pasted, skills.loads = old.skills.named, old.skills.pasted, old.skills.loads
    return facts, reading, source


def rates_now(provider: str, model: str, known: Knowledge) -> Rates | None:
    """A job for a worker, since only those hold the price tables."""
    return known.prices.find(provider, None, (model, None), (None, None), time.time_ns()).rates_at(1)
