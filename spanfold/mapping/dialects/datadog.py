"""Datadog's LLM Observability, exported as OTLP. The content is in one attribute, as MessagePack."""

from base64 import b64decode
from contextlib import suppress
from typing import Any

from spanfold.mapping.attribute_names import DATADOGS_CONTENT, OPERATION
from spanfold.mapping.content.json_values import decode_json, decode_packed
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, as_list, dig
from spanfold.mapping.source import Source
from spanfold.mapping.steps import read_step
from spanfold.mapping.traits import Traits


def read(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    fields = _unpacked(get(DATADOGS_CONTENT))
    meta, reading.bookkeeping = as_dict(fields.get("meta")), ("language",)
    # The span itself is named after its kind.
    reading.name = fields.get("name") or get("operation.name")
    sent, produced = (_content(as_dict(meta.get(side))) for side in ("input", "output"))
    read_step(reading, dig(meta, "span", "kind") or get(OPERATION), reading.name, sent, produced)
    if reading.kind in (Kind.CHAT, Kind.EMBEDDING):
        reading.finish_reason = dig(meta, "metadata", "finish_reason")


def _unpacked(attribute: Any) -> dict[str, Any]:
    with suppress(TypeError, ValueError):
        return as_dict(decode_packed(b64decode(attribute)))
    return {}


def _content(side: dict[str, Any]) -> Any:
    if messages := as_list(side.get("messages")):
        return [_with_its_results(message) for message in messages if any(as_dict(message).values())]
    return side.get("documents") or decode_json(side.get("value"))


def _with_its_results(message: dict[str, Any]) -> dict[str, Any]:
    results = [as_dict(each) | {"type": "tool_result"} for each in as_list(message.get("tool_results"))]
    return message | {"content": [*results, message.get("content")]} if results else message


_TRAITS = Traits(namespaces=("_dd",), own_attributes=(r"llmobs_\w+", "runtime-id"))
DIALECT = Dialect(read, markers=(DATADOGS_CONTENT, "_dd.llmobs.artificial_gen_ai_tags"), traits=_TRAITS)
