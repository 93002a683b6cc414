"""LlamaIndex under OpenLLMetry, where each step of an agent's workflow is a task that holds its event."""

from spanfold.mapping.dialects.llama_index import UNNAMED, read_tool_output
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits

_AGENTS = ("Agent.workflow", "AgentWorkflow.workflow")


def read(source: Source, reading: Reading) -> None:
    get, event = source.attributes.get, as_dict(reading.output)
    if name := get("tool.name"):
        reading.kind, reading.tool_name, reading.tool_call_id = Kind.TOOL, name, event.get("tool_id")
        reading.input, reading.output = get("tool.arguments"), event.get("tool_output")
        read_tool_output(reading)
    elif source.name.endswith(_AGENTS) or source.name == "run.task":
        # A workflow that runs inside another is only named after its method.
        reading.kind, reading.agent_name = Kind.AGENT, None
        reading.input = reading.output = None
    elif (agent := event.get("current_agent_name")) and agent != UNNAMED:
        reading.agent_name = agent


_TRAITS = Traits(
    signs=(
        Sign(
            scope="opentelemetry.instrumentation.llamaindex",
            value=("traceloop.entity.name", r"(\w*Agent\w*|FunctionTool|run)\.(task|workflow)$"),
        ),
    )
)
DIALECT = Dialect(read, scopes=("opentelemetry.instrumentation.llamaindex",), traits=_TRAITS)
