"""Genkit, in JavaScript and Go. Its input and output are JSON, so even text is quoted."""

from spanfold.mapping.content.envelopes import only
from spanfold.mapping.content.json_values import decode_any_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, as_label, first_of
from spanfold.mapping.source import Source
from spanfold.mapping.steps import read_step
from spanfold.mapping.traits import Traits

_WORDS = {"flow": "agent", "tool.v2": "tool"}


def read(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    subtype, name = str(get("genkit:metadata:subtype")), as_label(get("genkit:name")) or source.name
    sent, produced = (reading.decode(decode_any_json(get(f"genkit:{side}"))) for side in ("input", "output"))
    read_step(reading, _WORDS.get(subtype, subtype), name, sent, produced)
    reading.session_id = reading.session_id or get("genkit:sessionId")
    if reading.kind is Kind.TOOL:
        reading.output = only("output", produced)
    elif reading.kind in (Kind.CHAT, Kind.EMBEDDING):
        plugin, _, reading.request_model = name.partition("/") if "/" in name else (None, "", name)
        reading.provider, result = plugin, as_dict(produced)
        reading.output, reading.finish_reason = result.get("message"), result.get("finishReason")
        reading.counts = read_usage(result.get("usage"))
        # The provider's own reply has the exact model, and in JavaScript the cached tokens.
        reading.response = first_of(result, "raw", "custom")


_TRAITS = Traits(namespaces=("genkit",), on_purpose=("ToolInterruptError",))
DIALECT = Dialect(read, markers=("genkit:type", "genkit:name"), omits_an_empty_cache=True, traits=_TRAITS)
