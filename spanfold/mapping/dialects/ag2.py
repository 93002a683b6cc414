"""AG2: the telemetry middleware of 1.x, and `autogen.opentelemetry` of 0.x."""

from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source

# Calls that AG2 makes outside an agent's loop have no chat span: their usage record is all there is.
_CALLS_WITHOUT_A_SPAN = ("compaction", "aggregation")


def read(source: Source, reading: Reading) -> None:
    span_type = source.attributes.get("ag2.span.type")
    if span_type == "usage":
        if source.attributes.get("ag2.usage.kind") in _CALLS_WITHOUT_A_SPAN:
            reading.kind = Kind.CHAT
        else:
            reading.kind, reading.counts = Kind.OTHER, {}
    elif span_type == "conversation":
        # Its output is the transcript from the initiator's side, with the roles turned round.
        reading.kind, reading.output = Kind.AGENT, None


DIALECT = Dialect(Layer.FRAMEWORK, read, markers=("ag2.span.type",))
