"""LangChain and LangGraph, under OpenInference or OpenLLMetry: which chain is an agent, and its envelopes."""

from typing import Any

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.content.messages import unwrap_message
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads.responses import LANGCHAINS_OWN_IDS
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, as_label, dig, first_of
from spanfold.mapping.source import Source
from spanfold.mapping.steps import DEFAULT_NAMES, read_graph_node, read_tool_message
from spanfold.mapping.traits import Sign, Traits

_PROPERTY = "traceloop.association.properties."


def read(source: Source, reading: Reading) -> None:
    metadata = _metadata(source)
    if reading.kind in (Kind.CHAT, Kind.EMBEDDING):
        _read_call(source, reading)
        return
    reading.input = _unwrap(reading.input, "inputs", "input_str")
    reading.output = _unwrap(reading.output, "outputs", "output")
    if reading.kind is Kind.TOOL:
        read_tool_message(reading, metadata.get("lc_tool_call_id"))
    elif reading.span_type is None:
        _classify_chain(source, reading, metadata)
        # OpenLLMetry 0.40 has a call's finish reason only in the message that its parents return.
        last = as_dict(dig(reading.output, "messages", -1) or reading.output)
        if response := as_dict(unwrap_message(last).get("response_metadata")):
            reading.seen_finish = (response.get("id"), first_of(response, "finish_reason", "stop_reason"))


def _metadata(source: Source) -> dict[str, Any]:
    keys = ("lc_agent_name", "langgraph_node", "lc_tool_call_id")
    stated = as_dict(decode_json(source.attributes.get("metadata")))
    return {key: stated.get(key) or source.attributes.get(_PROPERTY + key) for key in keys}


def _read_call(source: Source, reading: Reading) -> None:
    if str(reading.response_id).startswith(LANGCHAINS_OWN_IDS):
        reading.response_id = None


def _classify_chain(source: Source, reading: Reading, metadata: dict[str, Any]) -> None:
    get = source.attributes.get
    operation = get("gen_ai.operation.name")
    if operation == "create_agent":
        return
    if operation == "invoke_agent":
        name = as_label(reading.agent_name) or ""
    else:
        name = as_label(get("traceloop.entity.name")) or source.name
    node = metadata["langgraph_node"]
    if name == metadata["lc_agent_name"]:
        reading.kind = Kind.AGENT
    elif node and operation != "invoke_agent":
        read_graph_node(reading, name, node)
    elif reading.kind is Kind.AGENT and name.endswith("Parser"):
        reading.kind = Kind.OTHER
    is_named = reading.kind is not Kind.OTHER and not name.startswith(DEFAULT_NAMES)
    reading.agent_name = name if is_named else None


def _unwrap(value: Any, *keys: str) -> Any:
    """OpenLLMetry wraps a callback's value together with its keyword arguments."""
    return (
        first_of(value, *keys)
        if isinstance(value, dict) and "kwargs" in value and "lc" not in value
        else value
    )


_TRAITS = Traits(
    namespaces=("langchain", "langgraph"),
    own_metadata=("(ls|lc|langgraph|LANGCHAIN|LANGGRAPH|checkpoint)_.*", "is_langchain_root"),
    own_tags=("(seq|graph|map|branch|condition|retry):.*",),
    first_token_events=("new_token",),
    on_purpose=("GraphInterrupt", "NodeInterrupt", "ParentCommand"),
    signs=(
        Sign(
            scope="opentelemetry.instrumentation.langchain",
            attributes=(
                "traceloop.association.properties.ls_",
                "traceloop.association.properties.langgraph_",
            ),
            value=("traceloop.entity.input", r'\{"inputs": '),
        ),
        Sign(
            scope="openinference.instrumentation.langchain",
            value=("metadata", r'(?s).*"(ls_|langgraph_)\w+":'),
            name="AgentExecutor",
        ),
    ),
)
DIALECT = Dialect(
    read,
    scopes=(
        "openinference.instrumentation.langchain",
        "@arizeai/openinference-instrumentation-langchain",
        "opentelemetry.instrumentation.langchain",
    ),
    traits=_TRAITS,
)
