"""LlamaIndex's own exporter. A span has only tags, and what happened is in its events."""

import re

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.content.reprs import decode_repr
from spanfold.mapping.dialects.llama_index import AGENT_RUN, agent_in
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits
from spanfold.otlp.values import Attributes

# The repr may be cut short.
_TOOL_NAME = re.compile(r"ToolCall\(tool_name='([^']+)'")
_USAGE = re.compile(r"response\.raw\.usage(?:_metadata)?\.")


def read(source: Source, reading: Reading) -> None:
    events = {event.name: event.attributes for event in source.events}
    # A step's tags are also on all the spans inside it.
    summary, method = (
        str(source.attributes.get("llamaindex.step.input_summary")),
        source.name.rpartition(".")[2],
    )
    reading.session_id = reading.session_id or source.attributes.get("llamaindex.session_id")
    if start := events.get("LLMChatStartEvent"):
        reading.ends_early = "stream" in method
        _read_call(start, events.get("LLMChatEndEvent", {}), reading)
    elif method == "call_tool" and (name := _TOOL_NAME.match(summary)):
        call = as_dict(decode_repr(summary))
        reading.kind, reading.tool_name = Kind.TOOL, name[1]
        reading.tool_call_id, reading.input = call.get("tool_id"), call.get("tool_kwargs")
    elif method in ("call", "acall") and _TOOL_NAME.match(summary):
        reading.play(is_phase=True)
    elif method == "setup_agent":
        reading.agent_name = agent_in(summary)
    elif AGENT_RUN.fullmatch(source.name):
        reading.kind = Kind.AGENT


def _read_call(start: Attributes, end: Attributes, reading: Reading) -> None:
    reading.kind, reading.request_model = Kind.CHAT, start.get("model_dict.model_name")
    reading.input = reading.decode(start.get("messages"))
    if blocks := reading.decode(end.get("response.message.blocks")):
        reading.output = [{"role": "assistant", "blocks": blocks}]
    reading.response_model, reading.response_id = end.get("response.raw.model"), end.get("response.raw.id")
    reading.finish_reason = dig(decode_json(end.get("response.raw.choices")), 0, "finish_reason")
    reading.counts = read_usage(
        {_USAGE.sub("", key): count for key, count in end.items() if _USAGE.match(key)}
    )


_TRAITS = Traits(
    signs=(
        Sign(
            scope="llamaindex.opentelemetry", attributes=("llamaindex.step.",), bare_name=r"\w*Agent\w*\.run"
        ),
    )
)
DIALECT = Dialect(read, scopes=("llamaindex.opentelemetry",), traits=_TRAITS)
