"""Spans that have a parent, and are the first of their application all the same."""

import re

from opentelemetry.proto.trace.v1.trace_pb2 import Span, SpanFlags

from spanfold.mapping.scalars import as_flag
from spanfold.mapping.source import Source

_IS_REMOTE, _SAYS_IF_REMOTE = (
    SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK,
    SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK,
)
_CALLED_FROM_OUTSIDE = (Span.SPAN_KIND_SERVER, Span.SPAN_KIND_CONSUMER)
# Such as langfuse.internal.as_root and is_app_root, langsmith.is_root, and genkit:isRoot.
_MARK = re.compile(r"(?:^|[.:])(?:(?:is|as)_?(?:app_?|trace_?)?root(?:_?span)?|root_span)$", re.IGNORECASE)


def has_remote_parent(span: Span) -> bool:
    """Older SDKs set no flags, and there the span's kind tells."""
    flags = span.flags
    return bool(flags & _IS_REMOTE) or (not flags & _SAYS_IF_REMOTE and span.kind in _CALLED_FROM_OUTSIDE)


def is_marked_as_root(source: Source) -> bool:
    attributes = source.attributes
    if "sentry.parentIsRemote" in attributes:
        return as_flag(attributes["sentry.parentIsRemote"]) is True
    return "oot" in "".join(attributes) and any(
        as_flag(value) for name, value in attributes.items() if "oot" in name and _MARK.search(name[-100:])
    )
