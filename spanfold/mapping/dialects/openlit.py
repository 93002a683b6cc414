"""OpenLIT, which follows the conventions but calls nearly every step of a framework an agent."""

import re

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.json_values import decode_repr
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.scalars import dig
from spanfold.mapping.source import Source
from spanfold.mapping.steps import DEFAULT_NAMES

# The nodes of LangGraph's ready-made agents. Those of their middleware have a dot in the name.
_BUILT_IN_NODES = ("model", "tools", "agent")
# A LangChain message, as Python prints it.
_TOOL_MESSAGE = re.compile(r"""content=('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+") name=""")


def read(source: Source, reading: Reading) -> None:
    library = source.origin.scope.removeprefix("openlit.instrumentation.")
    if reading.kind is Kind.TOOL:
        reading.input = reading.input or source.attributes.get("gen_ai.tool.args")
        if isinstance(reading.output, str) and (found := _TOOL_MESSAGE.match(reading.output)):
            reading.output = dig(decode_repr(f"[{found[1]}]"), 0) or reading.output
    elif library == "openlit" and reading.kind is Kind.OTHER and names.OPERATION not in source.attributes:
        # From `start_trace`. It holds the result that the application set, and may be below a web span.
        if not source.is_log:
            reading.kind = Kind.WORKFLOW
    elif library == "openai_agents" and reading.kind is Kind.AGENT:
        _read_agents_sdk(source, reading)
    elif library == "langgraph":
        _read_langgraph(source, reading)
    elif library == "langchain" and str(reading.agent_name).startswith(DEFAULT_NAMES):
        reading.agent_name = None


def _read_agents_sdk(source: Source, reading: Reading) -> None:
    if "gen_ai.guardrail.triggered" in source.attributes:
        reading.kind, reading.span_type, reading.agent_name = Kind.OTHER, "guardrail", None
    elif not reading.agent_name:
        # The SDK's tasks and turns.
        reading.kind = Kind.OTHER


def _read_langgraph(source: Source, reading: Reading) -> None:
    name = str(reading.agent_name)
    # Known by its name, since a graph that failed has no operation.
    if graph := source.attributes.get(names.WORKFLOW_NAME):
        reading.kind, reading.agent_name = Kind.AGENT, None if str(graph).startswith(DEFAULT_NAMES) else graph
        if source.attributes.get("gen_ai.execution.mode") == "stream":
            # Every chunk of the stream run together, tool results included.
            reading.output = None
    elif reading.kind is Kind.AGENT and (name in _BUILT_IN_NODES or "." in name):
        reading.kind, reading.agent_name = Kind.OTHER, None


DIALECT = Dialect(Layer.LIBRARY, read, scopes=("openlit",))
