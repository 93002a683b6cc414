"""Google's Agent Development Kit, with the current schema and the legacy one."""

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads import add_counts
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.scalars import as_dict, first_of
from spanfold.mapping.source import Source

_PREFIX = "gcp.vertex.agent."
_TOOL_SPAN = "execute_tool "
_THREW_IN_JAVA = {"status": "error", "message": "An internal error occurred."}


def read(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    reading.session_id = reading.session_id or get(_PREFIX + "session_id")
    if source.name == "call_llm" and source.failure is not None:
        # In Java, it then has no attributes.
        reading.kind = Kind.CHAT
    if not source.attributes and source.name.startswith(_TOOL_SPAN):
        # In TypeScript, a tool's span is filled in only once the tool has returned.
        reading.kind, reading.tool_name = Kind.TOOL, source.name.removeprefix(_TOOL_SPAN)
        reading.failed, reading.error = True, ""
    elif reading.kind is Kind.TOOL:
        if reading.tool_name == "(merged tools)":
            # Bookkeeping that follows parallel calls, each of which has its own span.
            reading.kind = Kind.OTHER
        reading.input = reading.input or _content(source, "tool_call_args")
        reading.output = reading.output or _content(source, "tool_response")
        if decode_json(reading.output) == _THREW_IN_JAVA:
            reading.failed, reading.error = True, _THREW_IN_JAVA["message"]
    elif reading.kind is Kind.CHAT and not source.is_log:
        request = as_dict(reading.decode(_content(source, "llm_request")))
        response = as_dict(reading.decode(_content(source, "llm_response")))
        reading.response = response
        add_counts(reading, read_usage(response.get("usageMetadata")))
        reading.response_model = reading.response_model or response.get("modelVersion")
        config = as_dict(request.get("config"))
        reading.system = reading.system or first_of(config, "system_instruction", "systemInstruction")
        reading.input = reading.input or request.get("contents")
        reading.output = reading.output or response.get("content")


def _content(source: Source, name: str) -> object:
    """With content capture off, ADK writes an empty object."""
    value = source.attributes.get(_PREFIX + name)
    return None if value == "{}" else value


DIALECT = Dialect(Layer.FRAMEWORK, read, scopes=("gcp.vertex.agent",), markers=(_PREFIX + "llm_request",))
