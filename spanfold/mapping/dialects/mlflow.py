"""MLflow Tracing. Every value is JSON, so even text is quoted."""

import re
from typing import Any

from spanfold.mapping.content.envelopes import only
from spanfold.mapping.content.json_values import decode_any_json, unquoted
from spanfold.mapping.dialects.llama_index import AGENT_RUN, UNNAMED, read_tool_output
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, as_label, dig
from spanfold.mapping.source import Source
from spanfold.mapping.steps import read_step
from spanfold.mapping.traits import Sign, Traits

_METHOD = re.compile(r"[A-Z]\w+\.\w+")


def read(source: Source, reading: Reading) -> None:
    def get(key: str) -> Any:
        return reading.decode(decode_any_json(source.attributes.get(key)))

    metadata = as_dict(get("metadata")) | {"tool_call_id": get("tool_call_id")}
    reading.session_id = unquoted(reading.session_id)
    sent, produced, name = get("mlflow.spanInputs"), get("mlflow.spanOutputs"), source.name
    is_a_method = _METHOD.fullmatch(name[:200])
    if is_a_method or get("entity_type"):
        # Autologging copies every field of the object to the span. CrewAI's objects name their type.
        reading.bookkeeping = tuple(source.attributes)
    if is_a_method:
        name = as_label(get("name")) or name
        produced = only("_value", only("result", produced))
    read_step(reading, get("mlflow.spanType"), name, sent, produced, metadata)
    if is_a_method:
        _read_method(source, reading, sent, produced)
    if get("mlflow.openai.agent_run_root"):
        # The Agents SDK's runner. The agents are below it.
        reading.kind, reading.agent_name = Kind.WORKFLOW, None
    elif reading.kind is Kind.AGENT and as_dict(reading.output).keys() == {"output_type"}:
        reading.output = None
    elif reading.kind in (Kind.CHAT, Kind.EMBEDDING):
        reading.provider = get("mlflow.llm.provider") or reading.provider
        reading.response_model = get("mlflow.llm.model") or reading.response_model
        reading.request_model = reading.request_model or get("model")
        reading.counts = read_usage(get("mlflow.chat.tokenUsage"), includes_cache=True) or reading.counts
        reading.senders_cost = dig(get("mlflow.llm.cost"), "total_cost")


def _read_method(source: Source, reading: Reading, sent: Any, produced: Any) -> None:
    reading.session_id = reading.session_id or dig(sent, "conversation_id")
    if reading.kind is Kind.CHAT and source.name.rpartition(".")[2].startswith("_prepare"):
        reading.kind = Kind.OTHER
    elif reading.kind is Kind.TOOL:
        reading.input = dig(sent, "kwargs") or dig(sent, "tool_args") or reading.input
        read_tool_output(reading)
    elif reading.agent_name == source.name and AGENT_RUN.fullmatch(source.name):
        reading.agent_name = None
    elif dig(sent, "ev") and (agent := dig(produced, "current_agent_name")):
        # A step of a LlamaIndex workflow.
        reading.kind, reading.agent_name = Kind.OTHER, None if agent == UNNAMED else agent


_TRAITS = Traits(
    user_id=("mlflow.trace.user",),
    tags=("mlflow.traceTags",),
    metadata=("mlflow.traceTag.",),
    namespaces=("mlflow",),
    own_metadata=(r"mlflow(\..*)?",),
    signs=(Sign(scope="mlflow", attributes=("mlflow.spanType",)),),
)
DIALECT = Dialect(read, markers=("mlflow.spanType",), traits=_TRAITS)
