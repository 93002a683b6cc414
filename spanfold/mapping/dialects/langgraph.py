"""LangGraph pauses and hands off by raising, which OpenLLMetry and OpenLIT record as failures."""

from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source

_CONTROL_FLOW = ("GraphInterrupt", "NodeInterrupt", "ParentCommand")


def read(source: Source, reading: Reading) -> None:
    raised = [source.attributes.get("error.type")]
    raised += [event.attributes.get("exception.type") for event in source.events]
    if any(str(name).endswith(_CONTROL_FLOW) for name in raised):
        reading.is_control_flow = True


DIALECT = Dialect(
    Layer.FRAMEWORK,
    read,
    scopes=("opentelemetry.instrumentation.langchain", "openlit.instrumentation.lang"),
)
