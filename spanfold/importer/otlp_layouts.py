"""OTLP JSON as Tempo, Grafana and version 3 of Jaeger's API lay it out."""

import re
from typing import Any

from spanfold.mapping.scalars import as_dict, as_list, first_of

# Tempo's second API has the first wrapper, and Jaeger's has the other.
_WRAPPERS = ("trace", "result")
_GROUPS = ("resourceSpans", "resource_spans", "batches")
# Grafana still writes the names that OTLP had before its version 0.15.
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")
_SCOPE = ("scope", "instrumentationLibrary", "instrumentation_library")
_ID_DIGITS = {
    **dict.fromkeys(("traceId", "trace_id"), 32),
    **dict.fromkeys(("spanId", "span_id", "parentSpanId", "parent_span_id"), 16),
}
_HEX = re.compile("[0-9a-fA-F]+")


def as_a_request(document: dict[str, Any]) -> dict[str, Any]:
    """The document as a current OTLP request, if it is spans in one of these layouts. Reuses its parts."""
    for holder in (document, *(as_dict(document.get(key)) for key in _WRAPPERS)):
        groups = first_of(holder, *_GROUPS)
        if any(not as_dict(group).keys().isdisjoint(_SCOPES) for group in as_list(groups)):
            for group in groups:
                _bring_up_to_date(as_dict(group))
            rest = {key: each for key, each in holder.items() if key not in _GROUPS}
            return rest | {"resourceSpans": groups}
    return document


def _bring_up_to_date(group: dict[str, Any]) -> None:
    group["scopeSpans"] = next(filter(None, map(group.get, _SCOPES)), None)
    for scope in map(as_dict, as_list(group["scopeSpans"])):
        scope["scope"] = first_of(scope, *_SCOPE)
        for span in map(as_dict, as_list(scope.get("spans"))):
            for holder in (span, *map(as_dict, as_list(span.get("links")))):
                _widen_ids(holder)


def _widen_ids(holder: dict[str, Any]) -> None:
    """A trace id of 64 bits has 16 digits, and Tempo drops an id's leading zeros."""
    for key, digits in _ID_DIGITS.items():
        text = holder.get(key)
        if isinstance(text, str) and digits // 2 <= len(text) < digits and _HEX.fullmatch(text):
            holder[key] = text.zfill(digits)
