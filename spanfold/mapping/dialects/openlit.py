"""OpenLIT, which follows the conventions but calls nearly every step of a framework an agent."""

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.reprs import decode_repr
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict
from spanfold.mapping.source import Source
from spanfold.mapping.steps import DEFAULT_NAMES
from spanfold.mapping.traits import Sign, Traits

# The nodes of LangGraph's ready-made agents. Those of their middleware have a dot in the name.
_BUILT_IN_NODES = ("model", "tools", "agent")
_WITHOUT_ATTRIBUTES = {"chat": Kind.CHAT, "invoke_agent": Kind.AGENT, "invoke_workflow": Kind.WORKFLOW}


def read(source: Source, reading: Reading) -> None:
    library = source.origin.scope.removeprefix("openlit.instrumentation.")
    if source.failure is not None and reading.kind is Kind.OTHER and library != "openlit":
        _read_by_name(source, reading)
    if library == "pydantic_ai":
        _read_pydantic_ai(source, reading)
    elif library == "crewai" and reading.kind is Kind.AGENT:
        if source.failure is None and names.AGENT_NAME not in source.attributes:
            # The methods of a flow, and an agent's own loop is one.
            reading.kind, reading.agent_name = Kind.OTHER, None
    elif reading.kind is Kind.TOOL:
        reading.input = reading.input or source.attributes.get("gen_ai.tool.args")
        if str(reading.output).startswith("content=") and "name" in (
            message := as_dict(decode_repr(reading.output))
        ):
            reading.output = message["content"]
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


def _read_by_name(source: Source, reading: Reading) -> None:
    """A step's attributes are set only once it has succeeded."""
    operation, _, subject = source.name.partition(" ")
    reading.kind = _WITHOUT_ATTRIBUTES.get(operation, Kind.OTHER)
    if reading.kind is Kind.CHAT:
        reading.request_model = subject
    elif reading.kind is Kind.AGENT:
        reading.agent_name = subject


def _read_pydantic_ai(source: Source, reading: Reading) -> None:
    if source.attributes.get(names.OPERATION) == "execute_task":
        reading.kind = Kind.AGENT
    elif reading.kind is Kind.TOOL and names.TOOL_NAME not in source.attributes:
        # The graph's node that handles any reply, whether or not it asks for a tool.
        reading.kind = Kind.OTHER
    elif reading.kind is Kind.WORKFLOW:
        # The only span that an agent inside a tool has.
        reading.kind = Kind.AGENT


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


_TRAITS = Traits(
    namespaces=("openlit",),
    signs=(
        Sign(scope="openlit", attributes=("openlit.",), value=("gen_ai.tool.call.result", "content=['\"]")),
        Sign(scope="openlit.instrumentation.langgraph", value=("gen_ai.provider.name", "langgraph")),
        Sign(scope="openlit.instrumentation.pydantic_ai", value=("gen_ai.provider.name", "pydantic_ai")),
        Sign(scope="openlit.instrumentation.crewai", value=("gen_ai.provider.name", "crewai")),
        Sign(scope="openlit.instrumentation.", bare_name="(chat|invoke_agent|invoke_workflow) .+"),
    ),
)
DIALECT = Dialect(read, scopes=("openlit",), traits=_TRAITS)
