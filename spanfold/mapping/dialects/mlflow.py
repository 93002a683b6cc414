"""MLflow Tracing. Every value is JSON, so even text is quoted."""

from typing import Any

from spanfold.mapping.content.json_values import decode_any_json, unquoted
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.scalars import as_dict, dig
from spanfold.mapping.source import Source
from spanfold.mapping.steps import read_step


def read(source: Source, reading: Reading) -> None:
    def get(key: str) -> Any:
        return reading.decode(decode_any_json(source.attributes.get(key)))

    metadata = as_dict(get("metadata")) | {"tool_call_id": get("tool_call_id")}
    reading.session_id = unquoted(reading.session_id)
    read_step(
        reading,
        get("mlflow.spanType"),
        source.name,
        get("mlflow.spanInputs"),
        get("mlflow.spanOutputs"),
        metadata,
    )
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


DIALECT = Dialect(Layer.LIBRARY, read, markers=("mlflow.spanType",))
