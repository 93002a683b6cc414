"""The stored OTLP records of one run, each read at most once."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.fold.detail.uploads import UploadedFiles
from spanfold.mapping.facts import Facts
from spanfold.mapping.interpret import read_record
from spanfold.mapping.reading import Reading
from spanfold.mapping.rules.mappings import Mappings
from spanfold.mapping.source import Source, log_source, span_source
from spanfold.model.record import StoredContent
from spanfold.model.trace import SpanLink
from spanfold.otlp.envelope import Origin, read_origin
from spanfold.otlp.values import read_attributes

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Entry:
    source: Source
    reading: Reading
    links: list[SpanLink]


class Library:
    def __init__(
        self, stored: Mapping[int, StoredContent], remarks: Iterable[Facts], mappings: Mappings
    ) -> None:
        self._stored, self._mappings = stored, mappings
        self._files = UploadedFiles(remarks, stored)
        self._entries: dict[int, Entry] = {}
        self._origins: dict[bytes, Origin] = {}

    def __contains__(self, facts: Facts) -> bool:
        return facts.record_id in self._stored

    def __getitem__(self, facts: Facts) -> Entry:
        if facts.record_id not in self._entries:
            self._entries[facts.record_id] = self._read(self._stored[facts.record_id])
        return self._entries[facts.record_id]

    def _read(self, stored: StoredContent) -> Entry:
        origin = self._origins.get(stored.origin) or self._origins.setdefault(
            stored.origin, read_origin(stored.origin)
        )
        links = []
        if stored.is_log:
            source = log_source(LogRecord.FromString(stored.payload), origin, stored.payload)
        else:
            span = Span.FromString(stored.payload)
            source = span_source(span, origin, stored.payload)
            links = [
                SpanLink(link.trace_id.hex(), link.span_id.hex(), read_attributes(link.attributes))
                for link in span.links
            ]
        if self._files.may_be_in(stored.payload):
            source.attributes = self._files.inlined(source.attributes)
        try:
            reading = read_record(source, self._mappings)
        except Exception:
            # The attributes are still shown as they came.
            logger.exception("could not map a record named %r from %r", source.name, origin.scope)
            reading = Reading()
        return Entry(source, reading, links)
