"""Mastra. A call's reply is on the step around it."""

from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Traits


def read(source: Source, reading: Reading) -> None:
    span_type = source.attributes.get("mastra.span.type")
    sent, produced = (
        reading.decode(source.attributes.get(f"mastra.{span_type}.{side}")) for side in ("input", "output")
    )
    if span_type == "model_step":
        reply = {
            "role": "assistant",
            "content": dig(produced, "text"),
            "tool_calls": dig(produced, "toolCalls"),
        }
        reading.kind, reading.output = Kind.CHAT, [reply] if produced else None
        reading.play(is_tentative=True)
    elif reading.kind in (Kind.AGENT, Kind.WORKFLOW):
        reading.input = reading.input or sent
        reading.output = reading.output or dig(produced, "object") or produced


_TRAITS = Traits(
    user_id=("mastra.metadata.resourceId",),
    tags=("mastra.tags",),
    metadata=("mastra.metadata.",),
    namespaces=("mastra",),
    own_version=(("telemetry.sdk.name", "@mastra/otel-exporter"),),
    first_token_at=("mastra.completion_start_time",),
)
DIALECT = Dialect(read, markers=("mastra.span.type",), traits=_TRAITS)
