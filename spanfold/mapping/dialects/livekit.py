"""LiveKit Agents. One trace is a whole conversation."""

import re

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, as_number, first_of
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits

_HOST = re.compile(r".*:\d+|[\w.-]+\.(?:com|ai|io|net|org|dev|cloud)")


def read(source: Source, reading: Reading) -> None:
    def get(key: str) -> object:
        """Later versions mark what people said as personal."""
        return first_of(source.attributes, f"lk.{key}", f"lk.pii.{key}")

    if isinstance(reading.provider, str) and _HOST.fullmatch(reading.provider):
        reading.address, reading.provider = reading.provider, None
    metrics = as_dict(decode_json(get("llm_metrics") or get("realtime_model_metrics")))
    if (seconds := as_number(metrics.get("ttft")) or 0) > 0:
        reading.first_token_ms = seconds * 1000
    if usage := {key: value for key, value in metrics.items() if "token" in key}:
        reading.response = {"usage": usage}
    if name := get("function_tool.name"):
        reading.kind, reading.tool_name, reading.tool_call_id = Kind.TOOL, name, get("function_tool.id")
        reading.input = reading.input or get("function_tool.arguments")
        reading.output = reading.output or get("function_tool.output")
        if get("function_tool.is_error") is True:
            reading.failed, reading.error = True, reading.output or ""
    elif reading.kind is Kind.CHAT and source.name in ("llm_node", "llm_request_run"):
        # These repeat the model of the request that is inside or around them.
        reading.kind = Kind.OTHER
    elif source.name == "agent_turn":
        reading.input, reading.output = (
            get("user_input") or reading.input,
            get("response.text") or reading.output,
        )


_TRAITS = Traits(
    namespaces=("lk",), on_purpose=("StopResponse",), signs=(Sign(scope="livekit", attributes=("lk.",)),)
)
DIALECT = Dialect(read, scopes=("livekit",), omits_an_empty_cache=True, traits=_TRAITS)
