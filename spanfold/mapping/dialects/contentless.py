"""A record whose content was dropped. Its own dialect has read it already, and would misread what is left."""

import re
from contextlib import suppress
from typing import Any, get_args

import msgspec

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.mapping.dialects import conventions, decimalai, evaluations
from spanfold.mapping.facts import Kind, Labels, Role
from spanfold.mapping.prices.charges import modalities_of
from spanfold.mapping.prices.units import find_units
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_cost, as_count, as_dict, as_label, as_list, as_number
from spanfold.mapping.source import Source
from spanfold.model.doubts import known_doubts
from spanfold.model.trace import SpanType

_FLAGS = (
    "failed",
    "is_control_flow",
    "ends_early",
    "is_batch",
    "session_is_guessed",
    "is_marked_as_root",
    "omits_an_empty_cache",
)
_MAPPED = ("session_id", "user_id", "environment", "release")
_TERMS = ("service_tier", "asked_tier", "speed", "region")


def what_was_read(source: Source, reading: Reading) -> str:
    """That part of a reading for which the conventions have no attribute."""
    fields: dict[str, Any] = {name: True for name in _FLAGS if getattr(reading, name)}
    fields |= {"kind": reading.kind.name, "span_type": reading.span_type, "cost": reading.stated_cost}
    fields |= {"role": msgspec.to_builtins(reading.role) or None, "seconds": as_number(reading.seconds)}
    # Named as ids, so that masking keeps two of them apart.
    fields |= {"group_id": as_label(reading.home), "continued_id": as_label(reading.continues_session)}
    fields["seen_finish"] = reading.seen_finish and [as_label(each) for each in reading.seen_finish]
    fields |= {"trace_name": as_label(reading.trace_name), "doubts": reading.doubts or None}
    fields["unread"] = reading.unread
    # A question and an answer are content, and are left out.
    mapped = reading.mapped or {}
    fields["mapped"] = {name: mapped[name] for name in _MAPPED if name in mapped} or None
    fields["declared_agent"] = reading.labels and reading.labels.agent_name
    fields["is_error_told"] = reading.error is not None or None
    if reading.kind in (Kind.CHAT, Kind.EMBEDDING):
        fields |= {name: as_label(getattr(reading, name)) for name in _TERMS}
        # A URL's query or its user may be a secret.
        fields["address"] = re.sub(r"[?#].*|(?<=//)[^/]*@", "", as_label(reading.address) or "") or None
        fields |= {
            "senders_cost": as_cost(reading.senders_cost),
            "units": find_units(source, reading) or None,
        }
        fields["modalities"] = modalities_of(reading)
    return to_text({name: value for name, value in fields.items() if value is not None})


def read(source: Source, reading: Reading) -> None:
    for dialect in (conventions, evaluations, decimalai):
        dialect.read(source, reading)
    # An emptied message event is nobody's question.
    reading.input = None
    fields = as_dict(decode_json(source.attributes.get(names.CONTENTLESS)))
    reading.kind = Kind.__members__.get(as_label(fields.get("kind")) or "", Kind.OTHER)
    reading.span_type = fields.get("span_type") if fields.get("span_type") in get_args(SpanType) else None
    reading.stated_cost = as_cost(fields.get("cost"))
    for name in (*_TERMS, "address", "senders_cost", "trace_name"):
        setattr(reading, name, fields.get(name, getattr(reading, name)))
    reading.doubts = known_doubts(as_list(fields.get("doubts")))
    reading.units = {unit: as_count(count) or 0 for unit, count in as_dict(fields.get("units")).items()}
    reading.modalities = {
        side: [str(kind) for kind in as_list(kinds)]
        for side, kinds in as_dict(fields.get("modalities")).items()
    }
    with suppress(msgspec.ValidationError):
        reading.role = msgspec.convert(fields.get("role", {}), Role)
    reading.home, reading.continues_session = fields.get("group_id"), fields.get("continued_id")
    reading.seconds, reading.error = fields.get("seconds"), "" if fields.get("is_error_told") else None
    reading.unread = fields.get("unread") if fields.get("unread") in ("call", "tool") else None
    mapped = as_dict(fields.get("mapped"))
    reading.mapped = {name: text for name in _MAPPED if (text := as_label(mapped.get(name)))} or None
    reading.label(Labels(agent_name=as_label(fields.get("declared_agent"))))
    for name in _FLAGS:
        setattr(reading, name, fields.get(name) is True)
    if len(seen := as_list(fields.get("seen_finish"))) == 2:
        reading.seen_finish = (seen[0], seen[1])


DIALECT = Dialect(read, markers=(names.CONTENTLESS,), keeps=lambda _: True, parameters=conventions.parameters)
