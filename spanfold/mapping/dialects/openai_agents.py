"""The OpenAI Agents SDK under OpenInference."""

from typing import Any

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.scalars import as_count, dig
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
    elif reading.kind is Kind.CHAT and not reading.output:
        _read_streamed_completion(dig(decode_json(attributes.get("output.value")), 0), reading)


def _read_streamed_completion(response: Any, reading: Reading) -> None:
    """The SDK rebuilds a streamed chat completion as a Responses object. OpenInference ignores it."""
    if dig(response, "object") != "response":
        return
    reading.output = dig(response, "output")
    reading.request_model, reading.response_model = reading.response_model, dig(response, "model")
    reading.response_id = dig(response, "output", 0, "provider_data", "response_id")
    found = {
        "cache_read": dig(response, "usage", "input_tokens_details", "cached_tokens"),
        "reasoning": dig(response, "usage", "output_tokens_details", "reasoning_tokens"),
    }
    reading.counts |= {name: count for name, value in found.items() if (count := as_count(value)) is not None}


DIALECT = Dialect(Layer.FRAMEWORK, read, scopes=("openinference.instrumentation.openai_agents",))
