"""Turns the rows of other platforms' exports into OTLP requests."""

from collections.abc import Iterable, Iterator
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.importer import jaeger, langfuse, phoenix, zipkin
from spanfold.importer.items import Bad, Converted, Otlp, Row, guarded
from spanfold.mapping.remarks import logs_request
from spanfold.otlp.envelope import join_request, own_origin
from spanfold.otlp.signals import LOGS, TRACES

RUN_KEYS = frozenset({"agent_name", "user_input", "llm_calls"})
"""No other platform's row has any of these."""


def recognises(fields: dict[str, Any]) -> bool:
    """Goes by the keys, so that it can also be asked about a table's header."""
    return RUN_KEYS.isdisjoint(fields) and any(
        platform.recognises(fields) for platform in (phoenix, langfuse, jaeger, zipkin)
    )


class Platforms:
    """Lasts for all the files of an import, because the parts of one trace may come in several."""

    def __init__(self, agent: str | None) -> None:
        self._agent = agent
        self._phoenix = phoenix.Export()
        self.langfuse = langfuse.Export()

    def add(self, row: Row) -> Iterator[Otlp | Bad]:
        return self._requests(guarded(row.place, self._convert(row)))

    def finish(self) -> Iterator[Otlp | Bad]:
        """What had to wait for the other files."""
        yield from self._requests(self._phoenix.finish())
        yield from self._requests(self.langfuse.finish())

    def _convert(self, row: Row) -> Iterator[Converted | Bad]:
        if phoenix.recognises(row.fields):
            return self._phoenix.add(row)
        if langfuse.recognises(row.fields):
            return self.langfuse.add(row)
        return jaeger.convert(row) if jaeger.recognises(row.fields) else zipkin.convert(row)

    def _requests(self, converted: Iterable[Converted | Bad]) -> Iterator[Otlp | Bad]:
        for each in converted:
            if isinstance(each, Bad):
                yield each
            else:
                yield from guarded(each.place, self._request(each))

    def _request(self, converted: Converted) -> Iterator[Otlp]:
        place, record, scope, service, scope_version, resource = converted
        if isinstance(record, Span):
            origin = own_origin(scope, service or self._agent or "unknown_service", scope_version, resource)
            yield Otlp(place, TRACES, join_request([(origin, [record.SerializeToString()])]))
        else:
            yield Otlp(place, LOGS, logs_request([record.record()]))
