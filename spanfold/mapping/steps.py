"""What the tracing SDKs of other platforms share: a word for the kind of step, an input and an output."""

from collections.abc import Mapping
from typing import Any

from spanfold.mapping.content.envelopes import arguments
from spanfold.mapping.content.messages import tool_output, unwrap_message
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_dict, first_of
from spanfold.model.trace import SpanType

# What frameworks call a graph or a chain that its author left unnamed.
DEFAULT_NAMES = (
    "LangGraph",
    "Runnable",
    "AgentExecutor",
    "Agent Executor",
    "CompiledStateGraph",
    "Agent workflow",
)
_KINDS = {
    **dict.fromkeys(("llm", "generation", "chat", "chat_model", "model"), Kind.CHAT),
    **dict.fromkeys(("embedding", "embeddings", "embedder"), Kind.EMBEDDING),
    **dict.fromkeys(
        ("chain", "workflow", "flow", "span", "task", "session", "unknown", "default"), Kind.WORKFLOW
    ),
    "tool": Kind.TOOL,
    "agent": Kind.AGENT,
}
_SPAN_TYPES: dict[str, SpanType] = {
    "retriever": "retrieval",
    "retrieval": "retrieval",
    "rag": "retrieval",
    "reranker": "retrieval",
    "guardrail": "guardrail",
    "evaluator": "judge",
    "memory": "memory",
    "handoff": "handoff",
}


def read_step(
    reading: Reading,
    word: Any,
    name: Any,
    sent: Any,
    produced: Any,
    metadata: Mapping[str, Any] | None = None,
) -> None:
    """`sent` and `produced` are decoded. `metadata` is LangChain's, if the platform passes it on."""
    word, metadata = str(word).lower(), metadata or {}
    reading.kind, reading.span_type = _KINDS.get(word, Kind.OTHER), _SPAN_TYPES.get(word)
    reading.input = reading.input if sent is None else arguments(sent)
    reading.output = reading.output if produced is None else produced
    reading.session_id = reading.session_id or first_of(
        metadata, "session_id", "thread_id", "conversation_id"
    )
    if reading.kind is Kind.TOOL:
        reading.tool_name = name
        read_tool_message(reading, first_of(metadata, "lc_tool_call_id", "tool_call_id"))
    elif reading.kind in (Kind.CHAT, Kind.EMBEDDING):
        reading.provider = metadata.get("ls_provider") or reading.provider
        reading.request_model = reading.request_model or metadata.get("ls_model_name")
    elif reading.kind is not Kind.OTHER:
        _read_container(reading, name, metadata)


def read_tool_message(reading: Reading, call_id: Any) -> None:
    """Under LangChain, a tool's output is a whole message, which may tell of a failure."""
    message = unwrap_message(as_dict(reading.output))
    reading.tool_call_id = reading.tool_call_id or call_id or message.get("tool_call_id")
    if "tool_call_id" in message and message.get("status") == "error":
        reading.failed, reading.error = True, tool_output(message.get("content")) or ""


def _read_container(reading: Reading, name: Any, metadata: Mapping[str, Any]) -> None:
    if name == metadata.get("lc_agent_name"):
        reading.kind = Kind.AGENT
    elif node := metadata.get("langgraph_node"):
        read_graph_node(reading, name, node)
    is_named = reading.kind is not Kind.OTHER and not str(name).startswith(DEFAULT_NAMES)
    reading.agent_name = name if is_named else None


def read_graph_node(reading: Reading, name: Any, node: Any) -> None:
    """Tracers call every node with "agent" in its name one, even a model's node or a middleware's hook."""
    if reading.kind is Kind.AGENT and name == node != "agent":
        reading.play(is_tentative=True, needs_a_step=True)
    else:
        reading.kind = Kind.OTHER


def is_a_step(word: str) -> bool:
    return word in _KINDS or word in _SPAN_TYPES
