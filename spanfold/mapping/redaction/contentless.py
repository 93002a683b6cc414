"""Leaves a record all that a run's figures come from, and none of what was said.

Emitters put content under any name, so nothing is kept unless it is known to be safe. What the record's
dialect read from the rest is written back in the conventions' terms.
"""

import re
from collections.abc import MutableSequence
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.json_values import to_text
from spanfold.mapping.content.messages import read_messages
from spanfold.mapping.dialects.contentless import what_was_read
from spanfold.mapping.dialects.decimalai import DECLARED
from spanfold.mapping.dimension_values import DIMENSIONS, as_attributes
from spanfold.mapping.facts import Kind
from spanfold.mapping.first_token import IN_SECONDS, first_token_ms
from spanfold.mapping.genai import current_attributes
from spanfold.mapping.interpret import read_record
from spanfold.mapping.reading import Reading
from spanfold.mapping.redaction.masking import CONVENTIONAL_EVENT
from spanfold.mapping.rules.mappings import Mappings
from spanfold.mapping.scalars import as_dict, as_label, as_list
from spanfold.mapping.scores import evaluator_error
from spanfold.mapping.source import Source
from spanfold.otlp.values import write_attributes

_SAFE_ATTRIBUTE = re.compile(
    r"""(server|code|thread)\.[\w.]+|rpc\.(system|service|method)|(user|enduser)\.id|event\.name
    |(error|exception)\.type|http\.(request\.method|method|route|(response\.)?status_code)
    |gen_ai\.request\.(temperature|top_p|top_k|max_tokens|stream)|gen_ai\.skill\.(resource\.)?name
    |gen_ai\.(prompt\.(name|version)|agent\.version)|gen_ai\.evaluation\.(name|score\.value|score\.label)|spanfold\.(decision.*|posted(\.(?!json).*)?)
    |spanfold\.evaluation\.(?!metadata).*|openai\.response\.service_tier""",
    re.VERBOSE,
)
_SAFE_FIELD = re.compile(
    r"""id|\w+_id|\w+_at|\w+_tokens|\w+_ms|cost_usd|cost_partial|status|\w+_type|name|\w+_name|provider|model|request_model|operation
    |finish_reason|call_role|temperature|streaming|turn_index|error_code|complete|prompt|experiment|skills_\w+
    |scope|is_run|active_skills|score|passed|label|category|source|eval_score|eval_verdict|eval_version|tool_version""",
    re.VERBOSE,
)
_SAFE_PARTS = {
    "prompt": ("agent", "source", "version", "content_hash", "variables", "skills_unavailable"),
    "experiment": ("id", "arm"),
}


def drop_from_span(span: Span, source: Source, mappings: Mappings) -> None:
    start = span.start_time_unix_nano
    _rewrite(
        span.attributes, source, read_record(source, mappings), start, max(span.end_time_unix_nano - start, 0)
    )
    span.status.ClearField("message")
    for event in span.events:
        event.name = event.name if CONVENTIONAL_EVENT.fullmatch(event.name) else "event"
    for holder in (*span.events, *span.links):
        _keep_safe(holder.attributes)  # type: ignore[attr-defined]


def drop_from_log(log: LogRecord, source: Source, mappings: Mappings) -> None:
    # An annotation is a reviewer's own words.
    if source.name != names.ANNOTATION_EVENT:
        log.ClearField("body")
        _rewrite(log.attributes, source, read_record(source, mappings), log.time_unix_nano, 0)


def _rewrite(pairs: Any, source: Source, reading: Reading, start: int, duration: int) -> None:
    _keep_safe(pairs)
    if (posted := reading.posted_object) is not None:
        pairs.extend(write_attributes({names.POSTED_JSON: to_text(_posted(posted, reading))}))
    elif source.name in names.REMARK_EVENTS:
        pairs.extend(write_attributes({names.RESPONSE_ID: as_label(reading.response_id)}))
    else:
        found = current_attributes(reading, with_content=False) | {
            names.CONTENTLESS: what_was_read(source, reading)
        }
        if (milliseconds := first_token_ms(source, reading, start, duration)) is not None:
            # A time of 0 would read as not measured.
            found[IN_SECONDS] = max(milliseconds, 0.1) / 1000
        if reading.labels:
            kept = {pair.key for pair in pairs}
            found |= {
                name: value for name, value in as_attributes(reading.labels).items() if name not in kept
            }
        if requests := _requests(reading):
            parts = [{"type": "tool_call", **request} for request in requests]
            found[names.OUTPUT_MESSAGES] = to_text([{"role": "assistant", "parts": parts}])
        pairs.extend(write_attributes(found))


def _is_safe(attribute: str) -> bool:
    return attribute in DECLARED or bool(_SAFE_ATTRIBUTE.fullmatch(attribute))


def _keep_safe(pairs: MutableSequence[KeyValue]) -> None:
    for index in reversed(range(len(pairs))):
        if not _is_safe(pairs[index].key):
            del pairs[index]


def _posted(fields: dict[str, Any], reading: Reading) -> dict[str, Any]:
    kept = _safe_fields(fields)
    if reading.posted and reading.posted.part == "run":
        kept |= {name: getattr(reading.labels, name) for name in DIMENSIONS}
    for key in ("eval_scores", "tool_calls"):
        kept[key] = [_safe_fields(as_dict(item)) for item in as_list(fields.get(key))]
    kept["attributes"] = {
        key: value for key, value in as_dict(fields.get("attributes")).items() if _is_safe(key)
    }
    if reading.posted and reading.posted.part == "span" and reading.labels:
        kept["attributes"] |= {name: value for name, value in as_attributes(reading.labels).items() if value}
    return kept | ({"output": {"tool_calls": requests}} if (requests := _requests(reading)) else {})


def _safe_fields(fields: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in fields.items() if _SAFE_FIELD.fullmatch(key)}
    if evaluator_error(fields.get("metadata")):
        kept["metadata"] = {"evaluator_error": True}
    # A script may well put the prompt's text, or its variables' values, under these names.
    for name, keys in _SAFE_PARTS.items():
        parts = as_dict(kept.get(name))
        kept[name] = {key: parts[key] for key in keys if not isinstance(parts.get(key, {}), dict)} or None
    return kept


def _requests(reading: Reading) -> list[dict[str, Any]]:
    """Which tools a model asked for, without their arguments."""
    replies = read_messages(reading.output, "assistant") if reading.kind in (Kind.CHAT, Kind.OTHER) else []
    return [{"id": request.id, "name": request.name} for reply in replies[:1] for request in reply.tool_calls]
