"""The tags in which Jaeger and Zipkin keep the fields of a span that only OTLP has.

https://opentelemetry.io/docs/specs/otel/common/mapping-to-non-otlp/
"""

from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from spanfold.otlp.values import Attributes

ERROR = "error"
EVENT_NAME = "event"
KIND, _TRACE_STATE = "span.kind", "w3c.tracestate"
STATUS, DESCRIPTION = "otel.status_code", "otel.status_description"
_SCOPE_NAME, _SCOPE_VERSION = "otel.scope.name", "otel.scope.version"
FIELD_TAGS = frozenset({ERROR, KIND, _TRACE_STATE, STATUS, DESCRIPTION, _SCOPE_NAME, _SCOPE_VERSION})

KINDS = {
    "internal": Span.SPAN_KIND_INTERNAL,
    "server": Span.SPAN_KIND_SERVER,
    "client": Span.SPAN_KIND_CLIENT,
    "producer": Span.SPAN_KIND_PRODUCER,
    "consumer": Span.SPAN_KIND_CONSUMER,
}
_STATUSES = {"OK": Status.STATUS_CODE_OK, "ERROR": Status.STATUS_CODE_ERROR}
_KIND_NAMES = {kind: name for name, kind in KINDS.items()}
_STATUS_NAMES = {code: name for name, code in _STATUSES.items()}


def take_fields(tags: Attributes, span: Span) -> InstrumentationScope:
    """Moves the fields from the tags to the span, and returns its scope."""
    if str(tags.get(KIND)).lower() in KINDS:
        span.kind = KINDS[tags.pop(KIND).lower()]
    span.trace_state = str(tags.pop(_TRACE_STATE, ""))
    code = _STATUSES.get(str(tags.pop(STATUS, "")).upper().removeprefix("STATUS_CODE_"))
    message = str(tags.pop(DESCRIPTION, ""))
    # Jaeger's tag is a flag. Zipkin's is the message, and marks a failure even when it is empty.
    if (error := str(tags.pop(ERROR, False))).lower() != "false":
        code, message = Status.STATUS_CODE_ERROR, message or ("" if error.lower() == "true" else error)
    if code:
        span.status.code, span.status.message = code, message
    return InstrumentationScope(
        name=str(tags.pop(_SCOPE_NAME, tags.pop("otel.library.name", ""))),
        version=str(tags.pop(_SCOPE_VERSION, tags.pop("otel.library.version", ""))),
    )


def field_tags(span: Span, scope: InstrumentationScope) -> Attributes:
    """The reverse of `take_fields`."""
    tags = {
        _SCOPE_NAME: scope.name,
        _SCOPE_VERSION: scope.version,
        KIND: _KIND_NAMES.get(span.kind),
        STATUS: _STATUS_NAMES.get(span.status.code),
        DESCRIPTION: span.status.message,
        ERROR: span.status.code == Status.STATUS_CODE_ERROR,
        _TRACE_STATE: span.trace_state,
    }
    return {key: value for key, value in tags.items() if value}
