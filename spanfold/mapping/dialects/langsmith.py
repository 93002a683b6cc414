"""LangSmith in its OpenTelemetry mode. Every span has its input and output as one JSON object."""

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.envelopes import only
from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads import add_counts
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.source import Source
from spanfold.mapping.steps import read_step
from spanfold.mapping.traits import Traits

_METADATA = "langsmith.metadata."
# The spans below an agent of the OpenAI Agents SDK inherit its metadata.
_NO_AGENTS = ("Agent workflow", "Span")
_THE_SDKS_METADATA = ("id", "object", "status", "created_at", "output_type")


def read(source: Source, reading: Reading) -> None:
    attributes = source.attributes
    metadata = {
        key.removeprefix(_METADATA): value for key, value in attributes.items() if key.startswith(_METADATA)
    }
    sent, produced = (reading.decode(attributes.get(key)) for key in (names.PROMPT, names.COMPLETION))
    word, name = attributes.get("langsmith.span.kind"), attributes.get(names.TOOL_NAME) or source.name
    if metadata.get("ls_integration") == "openai-agents-sdk":
        reading.bookkeeping = _THE_SDKS_METADATA
        if word == "chain" and "output_type" in metadata and not source.name.startswith(_NO_AGENTS):
            word = "agent"
    read_step(reading, word, name, sent, only("outputs", only("output", produced)), metadata)
    if produced == {"output": None}:
        reading.output = None
    if reading.kind in (Kind.CHAT, Kind.EMBEDDING):
        add_counts(reading, read_usage(decode_json(metadata.get("usage_metadata"))))
    else:
        reading.input = only("input", reading.input)
    for event in source.events:
        # The message is the exception's repr, and then its whole traceback.
        if event.name == "exception" and isinstance(
            message := event.attributes.get("exception.message"), str
        ):
            # A step that was reported before it ended has the status OK, which cannot be changed.
            reading.failed = True
            reading.error = message.partition("Traceback (most recent call last)")[0].strip() or message


_TRAITS = Traits(
    tags=("langsmith.span.tags",),
    metadata=("langsmith.metadata.",),
    namespaces=("langsmith",),
    own_metadata=("LANGSMITH_.*", "revision_id", "openai_(trace|span|parent)_id"),
    own_tags=("langsmith:.*",),
)
DIALECT = Dialect(read, markers=("langsmith.span.kind",), traits=_TRAITS)
