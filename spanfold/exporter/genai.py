"""Adds the current GenAI attributes to spans of any dialect, for backends that know only those."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.fold.carriers import usage_by_span
from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Usage
from spanfold.mapping.genai import CALLS, OPERATIONS, current_attributes, usage_attributes
from spanfold.mapping.interpret import read_record
from spanfold.mapping.reading import Reading
from spanfold.mapping.rules.mappings import Mappings
from spanfold.mapping.scalars import dig
from spanfold.mapping.source import span_source
from spanfold.mapping.vocabulary import provider_name
from spanfold.model.record import Record, StoredFacts, StoredRecord, TraceKey
from spanfold.otlp.envelope import read_origin
from spanfold.otlp.values import write_attributes

logger = logging.getLogger(__name__)


def with_genai(
    spans: Sequence[StoredRecord],
    traces: Mapping[TraceKey, Sequence[StoredFacts]],
    mappings: Mapping[str, Mappings],
    _: object = None,
) -> list[StoredRecord]:
    """A job for a worker process. `traces` has all the stored facts of the spans' traces.

    A span notes what was added to it and what was replaced, so that Spanfold reads it as it first was.
    """
    usages = {key: usage_by_span(key, stored) for key, stored in traces.items()}
    return [
        each._replace(
            record=each.record._replace(
                payload=_span_with_genai(each.record, usages.get(each.key, {}), mappings[each.workspace])
            )
        )
        for each in spans
    ]


def _span_with_genai(record: Record, usages: Mapping[bytes, Usage | None], mappings: Mappings) -> bytes:
    span = Span.FromString(record.payload)
    if any(pair.key == names.ADDED for pair in span.attributes):
        return record.payload
    source = span_source(span, read_origin(record.origin), record.payload)
    try:
        reading = read_record(source, mappings)
        wanted = current_attributes(reading, with_content=names.CONTENTLESS not in source.attributes)
    except Exception:
        logger.exception("could not map a record named %r from %r", source.name, source.origin.scope)
        return record.payload
    withdrawn: set[str] = set()
    if usage := usages.get(span.span_id):
        wanted |= usage_attributes(usage) if reading.kind in CALLS else {}
    elif span.span_id in usages:
        withdrawn = {key for key in (*source.attributes, *wanted) if key.startswith(names.USAGE_PREFIX)}
    added = {
        key: value
        for key, value in wanted.items()
        if key not in withdrawn and not _says_the_same(key, source.attributes.get(key), value, reading)
    }
    if not added and withdrawn.isdisjoint(source.attributes):
        return record.payload
    for pair in span.attributes:
        if pair.key in added or pair.key in withdrawn:
            pair.key = names.REPLACED_PREFIX + pair.key
    span.attributes.extend(write_attributes(added | {names.ADDED: list(added)}))
    return span.SerializeToString()


def _says_the_same(key: str, present: Any, wanted: Any, reading: Reading) -> bool:
    if key == names.OPERATION:
        return present in OPERATIONS[reading.kind]
    if key == names.PROVIDER:
        return provider_name(present) == provider_name(wanted) and present is not None
    if key in (names.INPUT_MESSAGES, names.OUTPUT_MESSAGES):
        return isinstance(dig(decode_json(present), 0, "parts", 0, "type"), str)
    if key in (names.SYSTEM_INSTRUCTIONS, names.TOOL_ARGUMENTS, names.TOOL_RESULT, names.FINISH_REASONS):
        return present is not None
    return bool(present == wanted)
