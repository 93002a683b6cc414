"""An OTLP request as OTLP/JSON, which differs from protobuf's own JSON in having ids as hex."""

from base64 import b64decode
from typing import Any

from google.protobuf.json_format import MessageToDict
from pydantic_core import to_json

from spanfold.otlp.signals import Signal

_IDS = ("traceId", "spanId", "parentSpanId")


def to_json_line(signal: Signal, body: bytes) -> bytes:
    document = MessageToDict(signal.request_type.FromString(body), use_integers_for_enums=True)
    for group in document.get(signal.json_keys[0], ()):
        for scope in group.get("scopeSpans") or group.get("scopeLogs"):
            for record in scope.get("spans") or scope.get("logRecords"):
                for holder in (record, *record.get("links", ())):
                    _write_ids_as_hex(holder)
    return to_json(document) + b"\n"


def _write_ids_as_hex(holder: dict[str, Any]) -> None:
    holder |= {key: b64decode(holder[key]).hex() for key in _IDS if key in holder}
