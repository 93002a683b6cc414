"""Turns the rows of other platforms' exports into OTLP requests."""

from collections.abc import Iterable, Iterator
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.importer import langfuse, phoenix
from spanfold.importer.items import Bad, Converted, Otlp, Row, guarded
from spanfold.mapping.remarks import logs_request
from spanfold.otlp.envelope import join_request, own_origin
from spanfold.otlp.signals import LOGS, TRACES

RUN_KEYS = frozenset({"agent_name", "user_input", "llm_calls"})
"""No other platform's row has any of these."""


def recognises(fields: dict[str, Any]) -> bool:
    """Goes by the keys, so that it can also be asked about a table's header."""
    return RUN_KEYS.isdisjoint(fields) and (phoenix.recognises(fields) or langfuse.recognises(fields))


class Platforms:
    """Lasts for all the files of an import, because the parts of one trace may come in several."""

    def __init__(self, agent: str | None) -> None:
        self._agent = agent
        self._phoenix = phoenix.Export()
        self.langfuse = langfuse.Export()

    def add(self, row: Row) -> Iterator[Otlp | Bad]:
        if phoenix.recognises(row.fields):
            return self._requests(guarded(row.place, self._phoenix.add(row)))
        return self._requests(guarded(row.place, self.langfuse.add(row)))

    def finish(self) -> Iterator[Otlp | Bad]:
        """What had to wait for the other files."""
        yield from self._requests(self._phoenix.finish())
        yield from self._requests(self.langfuse.finish())

    def _requests(self, converted: Iterable[Converted | Bad]) -> Iterator[Otlp | Bad]:
        for each in converted:
            if isinstance(each, Bad):
                yield each
            else:
                yield from guarded(each.place, self._request(each))

    def _request(self, converted: Converted) -> Iterator[Otlp]:
        place, record, scope, service = converted
        if isinstance(record, Span):
            origin = own_origin(scope, service or self._agent or "unknown_service")
            yield Otlp(place, TRACES, join_request([(origin, [record.SerializeToString()])]))
        else:
            yield Otlp(place, LOGS, logs_request([record.record()]))
