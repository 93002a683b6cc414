"""Sentry's AI integrations, which have names of their own for a reply."""

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source

_REPLY = ("gen_ai.response.text", "gen_ai.response.tool_calls")


def read(source: Source, reading: Reading) -> None:
    text, calls = (decode_json(source.attributes.get(name)) for name in _REPLY)
    if reading.kind is Kind.CHAT and not reading.output:
        reading.output = [{"role": "assistant", "content": text, "tool_calls": calls}]


DIALECT = Dialect(Layer.LIBRARY, read, markers=_REPLY)
