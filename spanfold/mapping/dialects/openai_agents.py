"""The OpenAI Agents SDK under OpenInference."""

from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source


def read(source: Source, reading: Reading) -> None:
    attributes = source.attributes
    if reading.kind is Kind.AGENT and "agent.name" not in attributes and "graph.node.id" not in attributes:
        # The SDK's trace, "Agent workflow" by default. The agents are below it.
        reading.kind, reading.agent_name = Kind.WORKFLOW, None
    elif (
        reading.kind is Kind.TOOL
        and "tool.name" not in attributes
        and source.name.partition(" to ")[0] == "handoff"
    ):
        reading.kind, reading.span_type = Kind.OTHER, "handoff"


DIALECT = Dialect(Layer.FRAMEWORK, read, scopes=("openinference.instrumentation.openai_agents",))
