"""The OpenAI Agents SDK, in Python and JavaScript, under OpenInference."""

from typing import Any

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits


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
    elif reading.kind is Kind.CHAT and not reading.output:
        _read_streamed_completion(dig(decode_json(attributes.get("output.value")), 0), reading)


def _read_streamed_completion(response: Any, reading: Reading) -> None:
    """The SDK rebuilds a streamed chat completion as a Responses object. OpenInference ignores it."""
    if dig(response, "object") != "response":
        return
    reading.response = response
    reading.response_id = dig(response, "output", 0, "provider_data", "response_id")


_TRAITS = Traits(
    signs=(Sign(scope="openinference.instrumentation.openai_agents", name="Agent workflow|handoff to .+"),)
)
DIALECT = Dialect(
    read,
    scopes=(
        "openinference.instrumentation.openai_agents",
        "@arizeai/openinference-instrumentation-openai-agents",
    ),
    traits=_TRAITS,
)
