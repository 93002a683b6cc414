"""What a file holds. Each item has its place in the file, for when it has to be reported."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.evaluation.foreign import ForeignScore
from spanfold.otlp.signals import Signal
from spanfold.otlp.values import Attributes

_Result = TypeVar("_Result")


class Otlp(NamedTuple):
    place: str
    signal: Signal
    body: bytes


class Run(NamedTuple):
    place: str
    json: bytes


class LargeRun(NamedTuple):
    """Too large to post. Its steps may be on disk, where they last only until the next item is read."""

    place: str
    fields: dict[str, Any]


class Row(NamedTuple):
    """Of another product's export."""

    place: str
    fields: dict[str, Any]


class Bad(NamedTuple):
    place: str
    reason: str
    is_of_a_kind: bool = False
    """The fault lies in its shape, which the items after it are likely to share."""


Item = Otlp | Run | LargeRun | Row | Bad


class Converted(NamedTuple):
    """What a `Row` becomes."""

    place: str
    record: Span | ForeignScore
    scope: str = ""
    service: str | None = None
    scope_version: str = ""
    resource: Attributes | None = None
    """These four are a span's origin."""


def guarded(place: str, converting: Iterator[_Result]) -> Iterator[_Result | Bad]:
    """A row that cannot be converted costs no other."""
    try:
        yield from converting
    except UnicodeError:
        yield Bad(place, "not UTF-8 text: save it as UTF-8")
    except (ValueError, OverflowError, RecursionError) as error:
        yield Bad(place, str(error))
