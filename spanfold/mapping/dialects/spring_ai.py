"""Spring AI 1.1 and 2.0. Every attribute is text, and no span has messages."""

from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Traits

_TOOL = "spring.ai.tool."


def read(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    reading.session_id = reading.session_id or get("spring.ai.chat.client.conversation.id")
    if reading.response_model == "none":
        reading.response_model = None
    if (kind := get("spring.ai.kind")) == "tool_call":
        # While 1.1 streams, each tool is a trace of its own. That is no run.
        reading.kind, reading.span_type = Kind.OTHER if source.is_root else Kind.TOOL, "tool"
        reading.tool_name, reading.tool_call_id = get(_TOOL + "definition.name"), get(_TOOL + "call.id")
        reading.input, reading.output = get(_TOOL + "call.arguments"), get(_TOOL + "call.result")
        reading.play(asked_by="")
    elif kind == "chat_client":
        reading.kind = Kind.WORKFLOW
    elif reading.kind is Kind.CHAT and "cache_read" not in reading.counts:
        # Only 1.1 keeps a running total, and only 2.0 reports the cache.
        reading.play(is_running_total=True)


_TRAITS = Traits(namespaces=("spring",))
DIALECT = Dialect(
    read,
    scopes=("org.springframework",),
    markers=("spring.ai.kind", "spring.ai.model.request.tool.names"),
    traits=_TRAITS,
)
