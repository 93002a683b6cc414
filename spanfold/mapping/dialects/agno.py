"""Agno under OpenLLMetry. A tool's span has the repr of Agno's own result, and no status."""

from spanfold.mapping.content.reprs import decode_repr
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.scalars import as_dict
from spanfold.mapping.source import Source


def read(source: Source, reading: Reading) -> None:
    if reading.kind is Kind.TOOL and "status" in (outcome := as_dict(decode_repr(reading.output))):
        reading.output = outcome.get("result")
        if outcome["status"] == "failure":
            reading.failed, reading.error = True, outcome.get("error") or ""


DIALECT = Dialect(Layer.FRAMEWORK, read, scopes=("opentelemetry.instrumentation.agno",))
