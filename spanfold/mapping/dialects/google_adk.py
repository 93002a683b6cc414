"""Google's Agent Development Kit, with the current schema and the legacy one."""

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads.requests import read_request
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits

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
        if as_dict(reading.output).keys() == {"id", "name", "response"}:
            reading.output = reading.output["response"]
        if source.mentions(b"An internal error") and decode_json(reading.output) == _THREW_IN_JAVA:
            reading.failed, reading.error = True, _THREW_IN_JAVA["message"]
    elif reading.kind is Kind.CHAT and not source.is_log:
        if (whole := read_request(reading.decode(get("input.value")))) and whole.messages:
            # OpenInference's flattened copy writes over all but one of a turn's tool results.
            reading.system, reading.input = whole.system, whole.messages
        elif request := read_request(reading.decode(_content(source, "llm_request"))):
            reading.system, reading.input = (
                reading.system or request.system,
                reading.input or request.messages,
            )
        # It is Gemini's response, with the one candidate's fields at the top.
        response = as_dict(reading.decode(_content(source, "llm_response")))
        reading.response = response | {"candidates": [response]} if response else reading.response
    elif message := dig(reading.input, "new_message"):
        # The runner's arguments, and its last event.
        reading.input, reading.output = [message], dig(reading.output, "content")


def _content(source: Source, name: str) -> object:
    """With content capture off, ADK writes an empty object."""
    value = source.attributes.get(_PREFIX + name)
    return None if value == "{}" else value


_TRAITS = Traits(
    signs=(
        Sign(
            scope="gcp.vertex.agent",
            attributes=("gcp.vertex.agent.",),
            name=r"call_llm|invocation \[.*\]",
            bare_name="execute_tool .+",
        ),
    )
)
DIALECT = Dialect(
    read,
    scopes=("gcp.vertex.agent", "openinference.instrumentation.google_adk"),
    markers=(_PREFIX + "llm_request",),
    omits_an_empty_cache=True,
    traits=_TRAITS,
)
