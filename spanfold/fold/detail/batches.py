"""The work on a run that is too large to hold, a few steps at a time. It runs in another process."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from pydantic_core import to_json
from xxhash import xxh3_64_intdigest

from spanfold.fold.detail.content import fill_call, fill_span
from spanfold.fold.detail.deliveries import first_sites
from spanfold.fold.detail.library import Library
from spanfold.fold.detail.tool_calls import CallContent, ToolContent, closing_results, tool_content
from spanfold.mapping.facts import Facts
from spanfold.mapping.rules.mappings import Mappings
from spanfold.mapping.searchable import given_out, in_search_form, taken_in
from spanfold.model.record import StoredContent
from spanfold.model.skill import DeliverySite
from spanfold.model.trace import LlmCallRecord, TraceSpan

_Result = TypeVar("_Result")
_PUNCTUATION = re.compile(rb"[^0-9a-z\x80-\xff]+")


class Sighting(NamedTuple):
    """A place where a step has the text that is searched for."""

    at: int
    is_input: bool
    digest: int


def as_json(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="strings")


def with_library(
    work: Callable[[Library], _Result],
    content: Mapping[int, StoredContent],
    files: list[Facts],
    mappings: Mappings,
    _: object,
) -> _Result:
    """A worker gives each job its knowledge too, which reading has no use for."""
    return work(Library(content, files, mappings))


def spans_as_json(steps: list[tuple[TraceSpan, list[Facts]]], library: Library) -> bytes:
    for span, records in steps:
        fill_span(span, records, library)
    return _listed(span for span, _ in steps)


def tool_contents(steps: list[tuple[Any, list[Facts]]], library: Library) -> list[ToolContent]:
    return [tool_content(records, library) for _, records in steps]


def calls_without_history(
    bodies: list[tuple[str, str]], steps: list[tuple[LlmCallRecord, list[Facts]]], library: Library
) -> tuple[list[CallContent], list[DeliverySite]]:
    """As much of each call as joining its tools takes, and where those skills' bodies first stand."""
    calls = [fill_call(record, records, library) for record, records in steps]
    sites = list(first_sites(bodies, [call.record for call in calls]))
    for record, _ in calls:
        record.rendered_input, record.parameters = closing_results(record.rendered_input or []), None
    return calls, sites


def calls_as_json(steps: list[tuple[LlmCallRecord, list[Facts]]], library: Library) -> bytes:
    """Takes what `calls_without_history` gave, once its tools are joined."""
    for record, records in steps:
        joined_output = record.output
        fill_call(record, records, library)
        record.output = joined_output
    return _listed(record for record, _ in steps)


def sightings(text: bytes, steps: list[tuple[Any, list[Facts]]], library: Library) -> list[list[Sighting]]:
    """Gives the sightings of each step. `text` is in search form."""
    found = []
    for _, records in steps:
        own = []
        for facts in records:
            entry = library[facts]
            sides = (
                (facts.start, True, taken_in(facts, entry.reading, [])),
                (facts.end, False, given_out(facts, entry.reading, entry.source)),
            )
            # One value may be written as JSON with other spaces or quotes from one step to the next.
            own += [
                Sighting(at, is_input, xxh3_64_intdigest(_PUNCTUATION.sub(b"", piece)))
                for at, is_input, texts in sides
                for piece in in_search_form(texts).values()
                if text in piece
            ]
        found.append(own)
    return found


def _listed(values: Iterable[Any]) -> bytes:
    return b",".join(map(as_json, values))
